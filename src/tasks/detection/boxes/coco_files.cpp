#include "tasks/detection/boxes/coco_files.h"

#include "data/coco/coco_json.h"
#include "data/coco/coco_root.h"

namespace lockstep::detection {
namespace {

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
void add_coco_file(const File& file, Annotations found, CocoRoot& coco, Annotations& all) {
  const std::optional<Split> split = coco.split_of(file);
  for (AnnotatedImage& image : found.images) {
    const FoundImage place = coco.locate(image.file.name, file);
    image.file = place.file;
    image.problem = place.problem;
    image.split = split;
    all.images.push_back(std::move(image));
  }

  // The training file's categories outrank those of the others.
  if (all.categories.empty() || split.value_or(Split::kTrain) == Split::kTrain) all.categories = found.categories;
}

}  // namespace

std::optional<Annotations> parse_coco(const File& file) {
  const PlainJson json = read_coco_json(file, /*with_shapes=*/false);
  if (!json.is_object() || !json.contains("images")) return std::nullopt;

  Annotations found;
  found.is_result = json.value("info", PlainJson()).contains("lockstep");
  const CocoLists lists(json, file);
  found.categories = lists.categories;

  for (const CocoEntry& image : lists.images) {
    AnnotatedImage& added = found.images.emplace_back();
    added.file.name = coco_image_name(image);
    added.id = image.text("id");
    added.id_is_text = image.is_text("id");
    added.coco_file = file.name;
    added.stated_size = {image.side("width"), image.side("height")};
  }

  for (const auto& [entry, image, category] : lists.annotations) {
    found.images[image].boxes.push_back(read_coco_box(entry, category, lists.categories.at(category)));
  }
  return found;
}

Annotations read_coco(const fs::path& root, const std::vector<File>& files, const BoxReading& reading) {
  CocoRoot coco(root, files, reading.images);
  Annotations all;
  for (const File& file : coco.candidates()) {
    auto found = parse_coco(file);
    if (!found || (found->is_result && !coco.is_one_file())) continue;

    if (reading.labelled && !reading.legacy) refuse_shared_class_names(*found, file.name);
    add_coco_file(file, std::move(*found), coco, all);
  }

  mark_shared_images(all.images);
  return all;
}

}  // namespace lockstep::detection
