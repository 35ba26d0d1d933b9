#include "tasks/detection/boxes/annotations.h"

#include <numbers>
#include <set>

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
  return std::string(without_byte_order_mark(text));
}

}  // namespace

ImageIndex::ImageIndex(const std::vector<File>& files) {
  std::ranges::copy_if(files, std::back_inserter(images_), has_image_extension, &File::name);
  for (const File& file : images_) by_stem_[lowercase(fs::path(file.name).stem().string())].push_back(&file);

  constexpr size_t kFewToCompare = 8;
  for (const auto& [stem, sharers] : by_stem_) {
    if (sharers.size() <= kFewToCompare) continue;
    for (const File* file : sharers) {
      const std::vector<std::string> folders = folders_of(file->name);
      for (const std::string& folder : std::set(folders.begin(), folders.end()))
        by_folder_and_stem_[fmt::format("{}/{}", folder, stem)].push_back(file);
    }
  }
}

/// The images with this stem. If they are many, those in the most telling folder of `wanted`, or else of `near`.
const std::vector<const File*>& ImageIndex::candidates(const std::string& stem, const std::string& wanted,
                                                       const std::string& near) const {
  static const std::vector<const File*> kNone;
  if (!by_stem_.contains(stem)) return kNone;

  const std::vector<const File*>*const all = &by_stem_.at(stem), *fewest = all;
  for (const std::string* path : {&wanted, &near}) {
    for (const std::string& folder : folders_of(*path)) {
      const auto found = by_folder_and_stem_.find(fmt::format("{}/{}", folder, stem));
      if (found != by_folder_and_stem_.end() && found->second.size() < fewest->size()) fewest = &found->second;
    }
    if (fewest != all) break;
  }
  return *fewest;
}

AnnotatedImage ImageIndex::find(std::string wanted, const std::string& near, bool any_ending) const {
  std::ranges::replace(wanted, '\\', '/');
  const fs::path path = fs::path(wanted).lexically_normal();
  const std::string stem = lowercase((any_ending ? path.filename() : path.stem()).string());
  std::multimap<std::tuple<bool, bool, int64_t, bool, bool>, const File*, std::greater<>> by_fit;
  for (const File* candidate : candidates(stem, path.string(), near)) {
    const File& file = *candidate;
    if (!any_ending && !has_ending(file, lowercase(path.extension().string()))) continue;
    const auto folders = folders_of(file.name);
    const std::string folder = lowercase(fs::path(file.name).parent_path().string());
    const auto shared = std::ranges::count_if(folders_of(near),
                                              [&](const auto& name) { return std::ranges::count(folders, name) > 0; });
    by_fit.emplace(
        std::tuple(("/" + file.name)
                       .ends_with("/" + path.string() + (any_ending ? fs::path(file.name).extension().string() : "")),
                   split_in_path(folder).value_or(Split::kTrain) == split_in_path(near).value_or(Split::kTrain), shared,
                   folder.find("images") != std::string::npos, !has_rare_image_extension(file.name)),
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

void refuse_shared_class_names(const Annotations& annotations, const std::string& file) {
  std::map<std::string, int64_t> number_of;
  for (const AnnotatedImage& image : annotations.images) {
    for (const LabelledBox& box : image.boxes) {
      const int64_t first = number_of.try_emplace(box.name, box.label).first->second;
      if (first == box.label) continue;
      throw InputError(
          "{}: the classes {} and {} are both called '{}', and both have boxes. Rename one or, if they are the same, "
          "give them one number",
          file, first, box.label, box.name);
    }
  }
}

void make_upright(LabelledBox& labelled) {
  if (labelled.rotation == 0) return;
  const double angle = std::exchange(labelled.rotation, 0) * std::numbers::pi / 180;
  const double along = std::abs(std::cos(angle)), across = std::abs(std::sin(angle));
  const auto [left, top, width, height] = labelled.box;
  const auto rounded = [](double length) { return std::round(length * 1e6) / 1e6; };  // So that a right angle is exact.
  const double wide = rounded(width * along + height * across), high = rounded(width * across + height * along);
  labelled.box = {left + (width - wide) / 2, top + (height - high) / 2, wide, high};
}

bool has_ending(const File& file, std::string_view ending) { return lowercase(file.name).ends_with(ending); }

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
