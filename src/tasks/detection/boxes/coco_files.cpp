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
  const std::string text = file.read();
  naming(file.name, [&] { require_shallow_json(text); });

  // After each object, the parser searches the whole list that holds it. So the items of the long lists are taken from
  // it as they come, and put back at the end.
  using Event = PlainJson::parse_event_t;
  std::map<std::string, PlainJson::array_t> lists;
  std::string key;
  int item_depth = -1;
  PlainJson json = PlainJson::parse(text, [&](int depth, Event event, PlainJson& value) {
    if (event == Event::key && depth == 1) key = value;
    if (event == Event::array_start && depth <= 1 && item_depth < 0) item_depth = depth + 1;
    if (event == Event::array_end && depth + 1 == item_depth) item_depth = -1;
    if (event != Event::object_end || depth != item_depth) return event != Event::key || value != "segmentation";
    lists[key].push_back(std::move(value));
    return false;
  });

  for (auto& [name, items] : lists) {
    PlainJson& list = json.is_array() ? json : json[name];
    if (list.is_array()) std::ranges::move(list, std::back_inserter(items));
    list = std::move(items);
  }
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

  /// 0 where it is not a number: some tools write "" or "n/a".
  [[nodiscard]] int64_t side(const char* key) const {
    return has(key) ? std::llround(std::clamp(as_number(json_[key]).value_or(0), 0.0, 1e9)) : 0;
  }

  [[nodiscard]] double rotation() const {
    const bool is_attribute = has("attributes") && json_["attributes"].contains("rotation");
    return CocoEntry(is_attribute ? json_["attributes"] : json_, place_).optional_number("rotation").value_or(0);
  }

  [[nodiscard]] bool is_text(const char* key) const { return has(key) && json_[key].is_string(); }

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

/// The truth's category that a detection means. Its name counts for more than its number, since two sets may number
/// their categories differently.
class CategoryFinder {
 public:
  CategoryFinder(const Annotations& truth, const PlainJson& detections, const File& file) : truth_(truth.categories) {
    for (const auto& [id, name] : truth.categories) by_name_[name] = id;
    if (detections.is_array()) return;
    for (const CocoEntry& category : coco_entries(detections, file, "categories")) {
      if (category.has("name")) their_names_[category.whole("id")] = category.text("name");
    }
  }

  /// Empty if the truth does not have it.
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
  Annotations found;
  found.is_result = json.value("info", PlainJson()).contains("lockstep");
  for (const CocoEntry& category : coco_entries(json, file, "categories")) {
    if (!found.categories.emplace(category.whole("id"), category.text(category.has("name") ? "name" : "id")).second)
      category.refuse("has the id of an earlier category");
  }
  std::map<std::string, size_t> by_id;
  for (const CocoEntry& image : coco_entries(json, file, "images")) {
    if (!by_id.emplace(image.text("id"), found.images.size()).second) image.refuse("has the id of an earlier image");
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
    if (image == by_id.end())
      entry.refuse(fmt::format("is of the image {}, which 'images' does not list", entry.text("image_id")));
    if (category == found.categories.end())
      entry.refuse(fmt::format("is of the category {}, which 'categories' does not list", entry.text("category_id")));
    LabelledBox& box = found.images[image->second].boxes.emplace_back();
    std::tie(box.label, box.name) = *category;
    box.box = entry.box();
    box.area = entry.optional_number("area");
    box.crowd = entry.optional_number("iscrowd") > 0;
    box.difficult = entry.optional_number("voc_difficult") > 0;
    box.rotation = entry.rotation();
  }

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
    if (reading.labelled && !reading.legacy) refuse_shared_class_names(*found, file.name);
    const std::optional<Split> split = alone ? std::nullopt : split_in_path(file.name);
    for (AnnotatedImage& image : found->images) {
      image.split = split;
      images->locate(all.images.emplace_back(std::move(image)), file);
    }
    if (all.categories.empty() || split.value_or(Split::kTrain) == Split::kTrain) all.categories = found->categories;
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
  for (const AnnotatedImage& image : truth->images) {
    const std::string id = image.id.value_or("");
    images.push_back({truth->images[0].id_is_text ? 0 : parse_number<int64_t>(id).value_or(0), image.boxes, {}, id});
    std::ranges::for_each(images.back().truth, make_upright);
  }

  const PlainJson json = parse_without_outlines(file);
  if (!json.is_array() && !json.contains("annotations")) throw InputError("{} is not a list of detections", file.name);
  const ImageFinder image_of(*truth);
  const CategoryFinder category_of(*truth, json, file);
  int64_t strays = 0;
  for (const CocoEntry& entry : coco_entries(json, file, json.is_array() ? "detections" : "annotations")) {
    const size_t image = image_of(entry);
    const auto category = category_of(entry);
    if (category) images[image].detections.push_back({*category, entry.box(), entry.number("score")});
    strays += category ? 0 : 1;
  }
  if (strays > 0) warn("leaving out {} of categories that the truth does not have", counted(strays, "detection"));
  return {{"samples", images.size()}, {"metrics", score_boxes(std::move(images), truth->categories)}};
}

}  // namespace lockstep::detection
