#include "tasks/detection/boxes/coco_files.h"

#include "core/console.h"
#include "core/error.h"
#include "core/text.h"
#include "formats/archive.h"
#include "tasks/detection/boxes/coco_metrics.h"

namespace lockstep::detection {
namespace {

using PlainJson = nlohmann::json;

/// Outlines are most of a COCO file, and are not kept.
PlainJson parse_without_outlines(const File& file) try {
  PlainJson json = PlainJson::parse(file.read(), [](int, PlainJson::parse_event_t event, const PlainJson& value) {
    return event != PlainJson::parse_event_t::key || value != "segmentation";
  });
  return json;
} catch (const PlainJson::exception& error) {
  const std::string cause = error.what();
  throw InputError("{} is not valid JSON: {}", file.name, cause.substr(cause.find(' ') + 1, 200));
}

/// Some tools write numbers as text.
std::optional<double> as_number(const PlainJson& value) {
  if (value.is_boolean()) return value.get<bool>() ? 1 : 0;
  const auto number = value.is_string() ? parse_number<double>(value.get<std::string>()) : std::nullopt;
  if (value.is_number()) return value.get<double>();
  return number && std::isfinite(*number) ? number : std::nullopt;
}

/// One item of a list in a COCO file, and where it is.
class CocoEntry {
 public:
  CocoEntry(const PlainJson& json, std::string place) : json_(json), place_(std::move(place)) {}

  [[nodiscard]] bool has(const char* key) const {
    return json_.is_object() && json_.contains(key) && !json_[key].is_null();
  }

  [[nodiscard]] std::optional<double> optional_number(const char* key) const {
    return has(key) ? std::optional(number(key)) : std::nullopt;
  }

  [[nodiscard]] double number(const char* key) const {
    const auto value = has(key) ? as_number(json_[key]) : std::nullopt;
    if (!value) refuse(fmt::format("needs a number as '{}'", key));
    return *value;
  }

  /// An id may be a number or text.
  [[nodiscard]] std::string text(const char* key) const {
    if (!has(key) || json_[key].is_structured()) refuse(fmt::format("needs '{}'", key));
    if (json_[key].is_string()) return json_[key];
    return json_[key].is_number_float() ? fmt::to_string(json_[key].get<double>()) : json_[key].dump();
  }

  [[nodiscard]] int64_t whole(const char* key) const {
    const auto value = parse_number<int64_t>(text(key));
    if (!value) refuse(fmt::format("needs a whole number as '{}'", key));
    return *value;
  }

  [[nodiscard]] Rectangle box() const {
    const bool fits =
        has("bbox") && json_["bbox"].is_array() && json_["bbox"].size() == 4 &&
        std::ranges::all_of(json_["bbox"], [](const PlainJson& value) { return as_number(value).has_value(); });
    if (!fits) refuse("needs four numbers as 'bbox': left, top, width and height");
    Rectangle box;
    std::ranges::transform(json_["bbox"], box.begin(),
                           [](const PlainJson& value) { return as_number(value).value_or(0); });
    return box;
  }

  [[noreturn]] void refuse(const std::string& problem) const { throw InputError("{} {}", place_, problem); }

 private:
  const PlainJson& json_;
  std::string place_;
};

/// The items of the list `key`, or of `json` itself if it is a list.
std::vector<CocoEntry> coco_entries(const PlainJson& json, const File& file, const char* key) {
  std::vector<CocoEntry> entries;
  if (!json.is_array() && !json.contains(key)) return entries;
  const PlainJson& list = json.is_array() ? json : json[key];
  if (!list.is_array()) throw InputError("{}: '{}' is not a list", file.name, key);
  for (const PlainJson& item : list)
    entries.emplace_back(item, fmt::format("{}: {}[{}]", file.name, key, entries.size()));
  return entries;
}

/// The images that detections mean. Those of `predict` carry a file name, which counts for more than their id.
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
      if (!by_name_.contains(name))
        detection.refuse(fmt::format("is of the image {}, which the truth does not have", name));
    }
    const std::string id = detection.text("image_id");
    if (!by_id_.contains(id)) detection.refuse(fmt::format("is of the image {}, which the truth does not have", id));
    return by_id_.at(id);
  }

 private:
  std::map<std::string, size_t> by_id_;
  std::multimap<std::string, size_t> by_name_;
};

/// Of COCO's own files, only `instances` has every object.
bool is_other_coco_task(const File& file) {
  const std::string name = fs::path(file.name).filename();
  return std::ranges::any_of(std::array{"captions_", "person_keypoints_", "stuff_", "panoptic_", "image_info_"},
                             [&](const char* prefix) { return name.starts_with(prefix); });
}

/// Where the images of a single COCO file may be: in its folder, or beside that if it is called annotations.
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
    AnnotatedImage place = near_.find(image.file.name, json.name, false);
    if (!place.problem.empty() && other_root_) {
      if (!elsewhere_) elsewhere_.emplace(list_files(*other_root_));
      place = elsewhere_->find(image.file.name, json.name, false);
    }
    image.file = place.file;
    if (!place.problem.empty()) {
      image.problem = place.problem + (other_root_ ? "" : "; data.images says where else to look");
    } else if (const auto& first = described_by_.try_emplace(image.file.name, json.name).first->second;
               first != json.name) {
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

}  // namespace

std::optional<Annotations> parse_coco(const File& file) {
  const PlainJson json = parse_without_outlines(file);
  if (!json.is_object() || !json.contains("images")) return std::nullopt;
  Annotations found{.is_result = json.value("info", PlainJson()).contains("lockstep")};
  for (const CocoEntry& category : coco_entries(json, file, "categories")) {
    if (!found.categories.emplace(category.whole("id"), category.text(category.has("name") ? "name" : "id")).second)
      category.refuse("has the id of an earlier category");
  }
  std::map<std::string, size_t> by_id;
  for (const CocoEntry& image : coco_entries(json, file, "images")) {
    if (!by_id.emplace(image.text("id"), found.images.size()).second) image.refuse("has the id of an earlier image");
    const auto side = [&](const char* key) {
      return std::llround(std::clamp(image.optional_number(key).value_or(0), 0.0, 1e9));
    };
    found.images.push_back({.file = {image.text(image.has("file_name") ? "file_name" : "id")},
                            .id = image.text("id"),
                            .stated_size = {side("width"), side("height")}});
  }
  for (const CocoEntry& entry : coco_entries(json, file, "annotations")) {
    const auto image = by_id.find(entry.text("image_id"));
    const auto category = found.categories.find(entry.whole("category_id"));
    if (image == by_id.end())
      entry.refuse(fmt::format("is of the image {}, which 'images' does not list", entry.text("image_id")));
    if (category == found.categories.end())
      entry.refuse(fmt::format("is of the category {}, which 'categories' does not list", entry.text("category_id")));
    found.images[image->second].boxes.push_back({category->second, entry.box(), entry.optional_number("area"),
                                                 entry.optional_number("iscrowd") > 0,
                                                 entry.optional_number("voc_difficult") > 0, category->first});
  }
  found.has_text_ids = !found.images.empty() && json["images"][0]["id"].is_string();
  return found;
}

Annotations read_coco(const fs::path& root, const std::vector<File>& files, const BoxReading& reading) {
  const bool alone = files.size() == 1 && !fs::is_directory(root) && !is_archive(root);
  std::optional<CocoImages> images;
  Annotations all;
  for (const File& file : files) {
    if (!has_ending(file, ".json") || (!alone && is_other_coco_task(file))) continue;
    auto found = parse_coco(file);
    if (!found || (found->is_result && !alone)) continue;
    if (!images) images.emplace(alone ? files_around(root) : files, reading.images);
    const Split split = alone ? Split::kTrain : split_in(file.name);
    for (AnnotatedImage& image : found->images) {
      image.split = split;
      images->locate(all.images.emplace_back(std::move(image)), file);
    }
    if (all.categories.empty() || split == Split::kTrain) all.categories = found->categories;
  }
  mark_shared_images(all.images);
  return all;
}

Json score_coco_files(const fs::path& truth_path, const fs::path& detections_path) {
  const File file = File::on_disk(detections_path, detections_path.string());
  const auto truth = parse_coco(File::on_disk(truth_path, truth_path.string()));
  if (!truth)
    throw InputError("{} has no 'images', so it is not a COCO set; the truth comes first", truth_path.string());
  std::vector<ScoredImage> images;
  for (const AnnotatedImage& image : truth->images)
    images.push_back({truth->has_text_ids ? 0 : parse_number<int64_t>(image.id.value_or("")).value_or(0),
                      image.boxes,
                      {},
                      image.id.value_or("")});

  const PlainJson json = parse_without_outlines(file);
  if (!json.is_array() && !json.contains("annotations")) throw InputError("{} is not a list of detections", file.name);
  const ImageFinder image_of(*truth);
  std::map<std::string, int64_t> by_name;
  for (const auto& [id, name] : truth->categories) by_name[name] = id;
  int64_t strays = 0;
  for (const CocoEntry& entry : coco_entries(json, file, json.is_array() ? "detections" : "annotations")) {
    const auto named = entry.has("category") ? by_name.find(entry.text("category")) : by_name.end();
    const int64_t category = named == by_name.end() ? entry.whole("category_id") : named->second;
    strays += truth->categories.contains(category) ? 0 : 1;
    images[image_of(entry)].detections.push_back({category, entry.box(), entry.number("score")});
  }
  if (strays > 0) warn("leaving out {} of categories that the truth does not have", counted(strays, "detection"));
  return {{"samples", images.size()}, {"metrics", score_boxes(std::move(images), truth->categories)}};
}

}  // namespace lockstep::detection
