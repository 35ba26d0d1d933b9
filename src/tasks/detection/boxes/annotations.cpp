#include "tasks/detection/boxes/annotations.h"

#include "core/error.h"
#include "core/text.h"
#include "formats/image/image.h"

namespace lockstep::detection {
namespace {

std::vector<std::string> folders_of(const std::string& path) {
  return split_words(fs::path(path).parent_path().string(), "/");
}

std::string read_text(const File& file) {
  const std::string text = file.read();
  if (text.find('\0') != std::string::npos) throw InputError("{} is not UTF-8 text", file.name);
  return text.substr(text.starts_with("\xEF\xBB\xBF") ? 3 : 0);
}

}  // namespace

ImageIndex::ImageIndex(const std::vector<File>& files) {
  for (const File& file : files) {
    if (has_image_extension(file.name)) by_stem_.emplace(lowercase(fs::path(file.name).stem().string()), file);
  }
}

AnnotatedImage ImageIndex::find(std::string wanted, const std::string& near, bool any_ending) const {
  std::ranges::replace(wanted, '\\', '/');
  const fs::path path = fs::path(wanted).lexically_normal();
  const auto [first, last] = by_stem_.equal_range(lowercase((any_ending ? path.filename() : path.stem()).string()));
  std::multimap<std::tuple<bool, bool, int64_t, bool>, const File*, std::greater<>> by_fit;
  for (const auto& [stem, file] : std::ranges::subrange(first, last)) {
    if (!any_ending && !has_ending(file, lowercase(path.extension().string()))) continue;
    const auto folders = folders_of(file.name);
    const std::string folder = lowercase(fs::path(file.name).parent_path().string());
    const auto shared = std::ranges::count_if(folders_of(near),
                                              [&](const auto& name) { return std::ranges::count(folders, name) > 0; });
    by_fit.emplace(
        std::tuple(("/" + file.name)
                       .ends_with("/" + path.string() + (any_ending ? fs::path(file.name).extension().string() : "")),
                   split_in(folder) == split_in(near), shared, folder.find("images") != std::string::npos),
        &file);
  }
  if (by_fit.empty())
    return {.file = {wanted}, .problem = fmt::format("{} names this image, but it is not there", near)};
  if (by_fit.count(by_fit.begin()->first) == 1) return {*by_fit.begin()->second};
  return {.file = {wanted},
          .problem = fmt::format("{} could mean {} or {}", near, by_fit.begin()->second->name,
                                 std::next(by_fit.begin())->second->name)};
}

void mark_shared_images(std::vector<AnnotatedImage>& images) {
  std::map<std::string, int64_t> claims;
  for (const AnnotatedImage& image : images) ++claims[image.file.name];
  for (AnnotatedImage& image : images) {
    if (image.problem.empty() && claims[image.file.name] > 1)
      image.problem = "it is annotated twice; or another image of this name is missing";
  }
}

bool has_ending(const File& file, std::string_view ending) { return lowercase(file.name).ends_with(ending); }

Split split_in(const std::string& path) {
  Split split = Split::kTrain;
  for (const std::string& word : split_words(path, "/_-. 0123456789")) split = split_named(word).value_or(split);
  return split;
}

std::vector<std::vector<std::string>> read_words(const File& file) {
  std::vector<std::vector<std::string>> lines;
  for (const std::string& line : read_lines(file)) lines.push_back(split_words(line, " \t"));
  return lines;
}

std::vector<std::string> read_lines(const File& file) {
  std::vector<std::string> lines;
  for (const std::string& line : split_words(read_text(file), "\r\n")) {
    const size_t first = line.find_first_not_of(" \t");
    if (first != std::string::npos) lines.push_back(line.substr(first, line.find_last_not_of(" \t") + 1 - first));
  }
  return lines;
}

Annotations read_annotations(const fs::path& root, const BoxReading& reading) {
  const std::vector<File> files = list_files(root);
  if (!reading.labelled && (files.size() != 1 || !has_ending(files[0], ".json"))) {
    Annotations bare;
    for (const File& file : files) {
      if (has_image_extension(file.name)) bare.images.push_back({file});
    }
    if (bare.images.empty()) throw InputError("{} has no images", root.string());
    return bare;
  }
  Annotations chosen;
  const char* format = nullptr;
  for (const auto& [name, read] :
       {std::pair("coco", &read_coco), std::pair("voc", &read_voc), std::pair("yolo", &read_yolo)}) {
    if (reading.format != "auto" && reading.format != name) continue;
    Annotations found = read(root, files, reading);
    if (found.images.empty()) continue;
    if (format != nullptr)
      throw InputError("{} has both {} and {} annotations; set data.format to one", root.string(), format, name);
    format = name;
    chosen = std::move(found);
  }
  if (format != nullptr) return chosen;
  throw InputError(
      "{} has no {}annotations. Boxes come as COCO JSON, as Pascal VOC XML, or as YOLO text files in labels/ beside "
      "images/; borehole logs come with a wells.csv",
      root.string(), reading.format == "auto" ? "" : reading.format + " ");
}

}  // namespace lockstep::detection
