#include "tasks/detection/boxes/coco_files.h"

#include "core/error.h"
#include "core/text.h"
#include "formats/archive.h"
#include "tasks/detection/boxes/coco_json.h"

namespace lockstep::detection {
namespace {

/// Whether a file is one of COCO's own for another task. Only its `instances` files have every object.
bool is_other_coco_task(const File& file) {
  const std::string name = fs::path(file.name).filename();
  return std::ranges::any_of(std::array{"captions_", "person_keypoints_", "stuff_", "panoptic_", "image_info_"},
                             [&](const char* prefix) { return name.starts_with(prefix); });
}

/// Lists the files among which the images of a single COCO file may be: those in its folder, or in the folder above if
/// its own is called "annotations".
std::vector<File> files_around(const fs::path& file) {
  const fs::path folder = fs::absolute(file).parent_path();
  return list_files(lowercase(folder.filename().string()) == "annotations" ? folder.parent_path() : folder);
}

/// Finds the images that COCO files name: near them, or else in `data.images`.
class CocoImages {
 public:
  CocoImages(const std::vector<File>& near, std::optional<fs::path> elsewhere)
      : near_(near), other_root_(std::move(elsewhere)) {}

  void locate(AnnotatedImage& image, const File& json) {
    AnnotatedImage place = near_.find(image.file.name, json.name, /*any_ending=*/false);
    if (!place.problem.empty() && other_root_) {
      if (!elsewhere_) elsewhere_.emplace(list_files(*other_root_));
      place = elsewhere_->find(image.file.name, json.name, /*any_ending=*/false);
    }

    image.file = place.file;
    if (!place.problem.empty()) {
      image.problem = place.problem + (other_root_ ? "" : "; data.images says where else to look");
      return;
    }

    const std::string& first = described_by_.try_emplace(image.file.name, json.name).first->second;
    if (first != json.name) {
      throw InputError("both {} and {} describe {}; give one file each as data.path and data.val", first, json.name,
                       image.file.name);
    }
  }

 private:
  ImageIndex near_;
  std::optional<fs::path> other_root_;
  std::optional<ImageIndex> elsewhere_;
  std::map<std::string, std::string> described_by_;
};

LabelledBox read_coco_box(const CocoEntry& entry, int64_t label, const std::string& name) {
  return {.name = name,
          .box = entry.box(),
          .area = entry.optional_number("area"),
          .crowd = entry.optional_number("iscrowd") > 0,
          .difficult = entry.optional_number("voc_difficult") > 0,
          .label = label,
          .rotation = entry.rotation()};
}

/// Adds what was `found` in `file` to `all`, and locates its images.
void add_coco_file(const File& file, Annotations found, std::optional<Split> split, CocoImages& images,
                   Annotations& all) {
  for (AnnotatedImage& image : found.images) {
    image.split = split;
    images.locate(all.images.emplace_back(std::move(image)), file);
  }

  // The training file's categories outrank those of the others.
  if (all.categories.empty() || split.value_or(Split::kTrain) == Split::kTrain) all.categories = found.categories;
}

}  // namespace

std::optional<Annotations> parse_coco(const File& file) {
  const PlainJson json = read_coco_json(file);
  if (!json.is_object() || !json.contains("images")) return std::nullopt;

  Annotations found;
  found.is_result = json.value("info", PlainJson()).contains("lockstep");
  for (const CocoEntry& category : coco_entries(json, file, "categories")) {
    const std::string name = category.text(category.has("name") ? "name" : "id");
    const bool is_new = found.categories.emplace(category.whole("id"), name).second;
    if (!is_new) category.refuse("has the id of an earlier category");
  }

  std::map<std::string, size_t> by_id;
  for (const CocoEntry& image : coco_entries(json, file, "images")) {
    const bool is_new = by_id.emplace(image.text("id"), found.images.size()).second;
    if (!is_new) image.refuse("has the id of an earlier image");

    AnnotatedImage& added = found.images.emplace_back();
    added.file.name = image.text(image.has("file_name") ? "file_name" : "id");
    added.id = image.text("id");
    added.id_is_text = image.is_text("id");
    added.coco_file = file.name;
    added.stated_size = {image.side("width"), image.side("height")};
  }

  for (const CocoEntry& entry : coco_entries(json, file, "annotations")) {
    const auto image = by_id.find(entry.text("image_id"));
    const auto category = found.categories.find(entry.whole("category_id"));
    if (image == by_id.end()) {
      entry.refuse(fmt::format("is of the image {}, which 'images' does not list", entry.text("image_id")));
    }
    if (category == found.categories.end()) {
      entry.refuse(fmt::format("is of the category {}, which 'categories' does not list", entry.text("category_id")));
    }
    found.images[image->second].boxes.push_back(read_coco_box(entry, category->first, category->second));
  }
  return found;
}

Annotations read_coco(const fs::path& root, const std::vector<File>& files, const BoxReading& reading) {
  // A file that is named on its own is always read. In a folder, lockstep's results and other tasks' files are skipped.
  const bool alone = files.size() == 1 && !fs::is_directory(root) && !is_archive(root);
  std::optional<CocoImages> images;
  Annotations all;
  for (const File& file : files) {
    if (!has_ending(file, ".json") || (!alone && is_other_coco_task(file))) continue;
    auto found = parse_coco(file);
    if (!found || (found->is_result && !alone)) continue;

    if (!images) images.emplace(alone ? files_around(root) : files, reading.images);
    if (reading.labelled && !reading.legacy) refuse_shared_class_names(*found, file.name);
    add_coco_file(file, std::move(*found), alone ? std::nullopt : split_in_path(file.name), *images, all);
  }

  mark_shared_images(all.images);
  return all;
}

}  // namespace lockstep::detection
