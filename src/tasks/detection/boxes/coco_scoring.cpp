// Scores a file of detections against a COCO dataset, for `lockstep score`.
#include "core/console.h"
#include "core/error.h"
#include "core/text.h"
#include "data/coco/coco_json.h"
#include "tasks/detection/boxes/coco_files.h"
#include "tasks/detection/boxes/coco_metrics.h"

namespace lockstep::detection {
namespace {

/// Finds the image that a detection belongs to. Those that `predict` writes have a file name, which outranks their id.
class ImageFinder {
 public:
  explicit ImageFinder(const Annotations& truth) {
    for (size_t i = 0; i < truth.images.size(); ++i) {
      by_id_[truth.images[i].id.value_or("")] = i;
      by_name_.emplace(fs::path(truth.images[i].file.name).filename(), i);
    }
  }

  size_t operator()(const CocoEntry& detection) const {
    if (detection.has("file_name")) {
      const std::string name = fs::path(detection.text("file_name")).filename();
      if (by_name_.count(name) == 1) return by_name_.find(name)->second;
      if (!by_name_.contains(name)) {
        detection.refuse(fmt::format("is of the image {}, which the truth does not have", name));
      }
    }

    const std::string id = detection.text("image_id");
    if (!by_id_.contains(id)) detection.refuse(fmt::format("is of the image {}, which the truth does not have", id));
    return by_id_.at(id);
  }

 private:
  std::map<std::string, size_t> by_id_;
  std::multimap<std::string, size_t> by_name_;
};

/// Finds the ground truth's category that a detection means. Its name outranks its number, since two datasets may
/// number their categories differently.
class CategoryFinder {
 public:
  CategoryFinder(const Annotations& truth, const PlainJson& detections, const File& file) : truth_(truth.categories) {
    for (const auto& [id, name] : truth.categories) by_name_[name] = id;
    if (detections.is_array()) return;
    for (const CocoEntry& category : coco_entries(detections, file, "categories")) {
      if (category.has("name")) their_names_[category.whole("id")] = category.text("name");
    }
  }

  /// Returns the ground truth's number for the category, or nothing if it does not have it.
  std::optional<int64_t> operator()(const CocoEntry& detection) const {
    if (detection.has("category")) return named(detection.text("category"));
    const int64_t id = detection.whole("category_id");
    if (their_names_.contains(id)) return named(their_names_.at(id));
    return truth_.contains(id) ? std::optional(id) : std::nullopt;
  }

 private:
  [[nodiscard]] std::optional<int64_t> named(const std::string& name) const {
    return by_name_.contains(name) ? std::optional(by_name_.at(name)) : std::nullopt;
  }

  const std::map<int64_t, std::string>& truth_;
  std::map<std::string, int64_t> by_name_;
  std::map<int64_t, std::string> their_names_;
};

/// Returns the images of the ground truth, with no detections yet.
std::vector<ScoredImage> images_to_score(const Annotations& truth) {
  std::vector<ScoredImage> images;
  for (const AnnotatedImage& image : truth.images) {
    const std::string id = image.id.value_or("");
    const int64_t number = truth.images[0].id_is_text ? 0 : parse_number<int64_t>(id).value_or(0);
    images.push_back({.id = number, .truth = image.boxes, .id_as_text = id});
    std::ranges::for_each(images.back().truth, make_upright);
  }
  return images;
}

}  // namespace

Json score_coco_files(const fs::path& truth_path, const fs::path& detections_path, double min_score) {
  const File file = File::on_disk(detections_path, detections_path.string());
  const auto truth = parse_coco(File::on_disk(truth_path, truth_path.string()));
  if (!truth) {
    throw InputError("{} has no 'images', so it is not a COCO set; the truth comes first", truth_path.string());
  }
  std::vector<ScoredImage> images = images_to_score(*truth);

  const PlainJson json = read_coco_json(file, /*with_shapes=*/false);
  if (!json.is_array() && !json.contains("annotations")) throw InputError("{} is not a list of detections", file.name);

  const ImageFinder image_of(*truth);
  const CategoryFinder category_of(*truth, json, file);
  int64_t strays = 0;
  for (const CocoEntry& entry : coco_entries(json, file, json.is_array() ? "detections" : "annotations")) {
    const size_t image = image_of(entry);
    if (const auto category = category_of(entry)) {
      images[image].detections.push_back({.label = *category, .box = entry.box(), .score = entry.number("score")});
    } else {
      ++strays;
    }
  }
  if (strays > 0) warn("leaving out {} of categories that the truth does not have", counted(strays, "detection"));

  return {{"samples", images.size()}, {"metrics", score_boxes(images, truth->categories, min_score)}};
}

}  // namespace lockstep::detection
