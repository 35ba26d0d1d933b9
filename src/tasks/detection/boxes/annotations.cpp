#include "tasks/detection/boxes/annotations.h"

#include <numbers>

#include "core/error.h"
#include "core/text.h"
#include "formats/image/image.h"

namespace lockstep::detection {
namespace {

std::string read_text(const File& file) {
  const std::string text = file.read();
  if (text.find('\0') != std::string::npos) throw InputError("{} is not UTF-8 text", file.name);
  return std::string(without_byte_order_mark(text));
}

}  // namespace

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
      if (file.is_image) bare.images.push_back({.file = file});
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
