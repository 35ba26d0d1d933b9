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

/// How well an image fits what an annotation file names. The fields are compared in this order, and greater is better.
struct ImageFit {
  bool ends_with_path;     ///< Its path ends with all of the path that is wanted.
  bool same_split;         ///< Its folders name the same split as those of the annotation file.
  int64_t shared_folders;  ///< The number of the annotation file's folders that are on its path too.
  bool in_images_folder;
  bool common_format;

  auto operator<=>(const ImageFit&) const = default;
};

ImageFit measure_fit(const File& image, const fs::path& wanted, const std::string& near, bool any_ending) {
  const std::string ending = any_ending ? fs::path(image.name).extension().string() : "";
  const std::string parent = lowercase(fs::path(image.name).parent_path().string());
  const std::vector<std::string> folders = folders_of(image.name);
  const auto is_on_its_path = [&](const std::string& name) { return std::ranges::count(folders, name) > 0; };

  return {.ends_with_path = ("/" + image.name).ends_with("/" + wanted.string() + ending),
          .same_split = split_in_path(parent).value_or(Split::kTrain) == split_in_path(near).value_or(Split::kTrain),
          .shared_folders = std::ranges::count_if(folders_of(near), is_on_its_path),
          .in_images_folder = parent.find("images") != std::string::npos,
          .common_format = !has_rare_image_extension(image.name)};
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
      for (const std::string& folder : std::set(folders.begin(), folders.end())) {
        by_folder_and_stem_[fmt::format("{}/{}", folder, stem)].push_back(file);
      }
    }
  }
}

/// Returns the images with this stem. If there are many, it returns only those under whichever folder of `wanted`, or
/// else of `near`, has the fewest of them.
const std::vector<const File*>& ImageIndex::candidates(const std::string& stem, const std::string& wanted,
                                                       const std::string& near) const {
  static const std::vector<const File*> kNone;
  if (!by_stem_.contains(stem)) return kNone;

  const std::vector<const File*>* const all = &by_stem_.at(stem);
  const std::vector<const File*>* fewest = all;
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

  std::multimap<ImageFit, const File*, std::greater<>> by_fit;
  for (const File* candidate : candidates(stem, path.string(), near)) {
    if (!any_ending && !has_ending(*candidate, lowercase(path.extension().string()))) continue;
    by_fit.emplace(measure_fit(*candidate, path, near, any_ending), candidate);
  }
  if (by_fit.empty()) {
    return {.file = {wanted}, .problem = fmt::format("{} names this image, but it is not there", near)};
  }

  const auto best = by_fit.begin();
  if (by_fit.count(best->first) == 1) return {.file = *best->second};
  return {.file = {wanted},
          .problem = fmt::format("{} could mean {} or {}", near, best->second->name, std::next(best)->second->name)};
}

void mark_shared_images(std::vector<AnnotatedImage>& images) {
  std::map<std::string, int64_t> claims;
  for (const AnnotatedImage& image : images) ++claims[image.file.name];

  for (AnnotatedImage& image : images) {
    if (image.problem.empty() && claims[image.file.name] > 1) {
      image.problem = "it is annotated twice; or another image of this name is missing";
    }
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

  const double angle = labelled.rotation * std::numbers::pi / 180;
  const double cosine = std::abs(std::cos(angle));
  const double sine = std::abs(std::sin(angle));
  const auto [left, top, width, height] = labelled.box;
  const auto rounded = [](double length) { return std::round(length * 1e6) / 1e6; };  // So that a right angle is exact.
  const double new_width = rounded(width * cosine + height * sine);
  const double new_height = rounded(width * sine + height * cosine);

  labelled.box = {left + (width - new_width) / 2, top + (height - new_height) / 2, new_width, new_height};
  labelled.rotation = 0;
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
    if (first == std::string::npos) continue;
    const size_t last = line.find_last_not_of(" \t");
    lines.push_back(line.substr(first, last + 1 - first));
  }
  return lines;
}

Annotations read_annotations(const fs::path& root, const BoxReading& reading) {
  const std::vector<File> files = list_files(root);

  // Without labels, any images will do, unless the root is a COCO file that lists them.
  const bool is_one_json_file = files.size() == 1 && has_ending(files[0], ".json");
  if (!reading.labelled && !is_one_json_file) {
    Annotations bare;
    for (const File& file : files) {
      if (has_image_extension(file.name)) bare.images.push_back({.file = file});
    }
    if (bare.images.empty()) throw InputError("{} has no images", root.string());
    return bare;
  }

  struct Format {
    const char* name;
    Annotations (*read)(const fs::path&, const std::vector<File>&, const BoxReading&);
  };
  constexpr std::array<Format, 3> kFormats{{{"coco", read_coco}, {"voc", read_voc}, {"yolo", read_yolo}}};

  // Exactly one format must find something.
  Annotations chosen;
  const char* format = nullptr;
  for (const auto& [name, read] : kFormats) {
    if (reading.format != "auto" && reading.format != name) continue;

    Annotations found = read(root, files, reading);
    if (found.images.empty()) continue;
    if (format != nullptr) {
      throw InputError("{} has both {} and {} annotations; set data.format to one", root.string(), format, name);
    }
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
