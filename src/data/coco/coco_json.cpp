#include "data/coco/coco_json.h"

#include "core/error.h"
#include "core/text.h"

namespace lockstep {
namespace {

PlainJson parse_coco_text(const std::string& text, bool with_shapes) {
  // With a callback, nlohmann's parser searches the whole enclosing list after each object, which takes quadratic time.
  // So the items of the top-level lists are taken from it as they come, and put back at the end.
  using Event = PlainJson::parse_event_t;
  std::map<std::string, PlainJson::array_t> lists;
  std::string key;      // The top-level key that is being read.
  int item_depth = -1;  // The depth of the items of the top-level list that is being read, if any.
  const auto should_keep = [&](int depth, Event event, PlainJson& value) {
    if (event == Event::key && depth == 1) key = value;
    if (event == Event::array_start && depth <= 1 && item_depth < 0) item_depth = depth + 1;
    if (event == Event::array_end && depth + 1 == item_depth) item_depth = -1;

    if (event == Event::object_end && depth == item_depth) {
      lists[key].push_back(std::move(value));
      return false;
    }
    return with_shapes || event != Event::key || value != "segmentation";
  };
  PlainJson json = PlainJson::parse(text, should_keep);

  for (auto& [name, items] : lists) {
    PlainJson& list = json.is_array() ? json : json[name];
    if (list.is_array()) std::ranges::move(list, std::back_inserter(items));
    list = std::move(items);
  }
  return json;
}

/// Reads a number, which some tools write as text or as a boolean.
std::optional<double> coco_number(const PlainJson& value) {
  if (value.is_boolean()) return value.get<bool>() ? 1 : 0;
  if (value.is_number()) return value.get<double>();
  if (!value.is_string()) return std::nullopt;

  const auto number = parse_number<double>(value.get<std::string>());
  return number && std::isfinite(*number) ? number : std::nullopt;
}

}  // namespace

PlainJson read_coco_json(const File& file, bool with_shapes) {
  const std::string text = file.read();
  naming(file.name, [&] { require_shallow_json(text); });

  try {
    return parse_coco_text(text, with_shapes);
  } catch (const PlainJson::exception& error) {
    const std::string cause = error.what();  // Its first word is the library's error code.
    throw InputError("{} is not valid JSON: {}", file.name, cause.substr(cause.find(' ') + 1, 200));
  }
}

bool CocoEntry::has(const char* key) const { return json_.is_object() && json_.contains(key) && !json_[key].is_null(); }

std::optional<double> CocoEntry::optional_number(const char* key) const {
  return has(key) ? std::optional(number(key)) : std::nullopt;
}

double CocoEntry::number(const char* key) const {
  const auto value = has(key) ? coco_number(json_[key]) : std::nullopt;
  if (!value) refuse(fmt::format("needs a number as '{}'", key));
  return *value;
}

int64_t CocoEntry::side(const char* key) const {
  return has(key) ? std::llround(std::clamp(coco_number(json_[key]).value_or(0), 0.0, 1e9)) : 0;
}

double CocoEntry::rotation() const {
  const bool is_attribute = has("attributes") && json_["attributes"].contains("rotation");
  return CocoEntry(is_attribute ? json_["attributes"] : json_, place_).optional_number("rotation").value_or(0);
}

bool CocoEntry::is_text(const char* key) const { return has(key) && json_[key].is_string(); }

std::string CocoEntry::text(const char* key) const {
  if (!has(key) || json_[key].is_structured()) refuse(fmt::format("needs '{}'", key));
  if (json_[key].is_string()) return json_[key];
  return json_[key].is_number_float() ? fmt::to_string(json_[key].get<double>()) : json_[key].dump();
}

int64_t CocoEntry::whole(const char* key) const {
  const auto value = parse_number<int64_t>(text(key));
  if (!value) refuse(fmt::format("needs a whole number as '{}'", key));
  return *value;
}

std::array<double, 4> CocoEntry::box() const {
  const bool fits =
      has("bbox") && json_["bbox"].is_array() && json_["bbox"].size() == 4 &&
      std::ranges::all_of(json_["bbox"], [](const PlainJson& value) { return coco_number(value).has_value(); });
  if (!fits) refuse("needs four numbers as 'bbox': left, top, width and height");

  std::array<double, 4> box{};
  std::ranges::transform(json_["bbox"], box.begin(),
                         [](const PlainJson& value) { return coco_number(value).value_or(0); });
  return box;
}

void CocoEntry::refuse(const std::string& problem) const { throw InputError("{} {}", place_, problem); }

std::vector<CocoEntry> coco_entries(const PlainJson& json, const File& file, const char* key) {
  std::vector<CocoEntry> entries;
  if (!json.is_array() && !json.contains(key)) return entries;

  const PlainJson& list = json.is_array() ? json : json[key];
  if (!list.is_array()) throw InputError("{}: '{}' is not a list", file.name, key);
  for (const PlainJson& item : list) {
    entries.emplace_back(item, fmt::format("{}: {}[{}]", file.name, key, entries.size()));
  }
  return entries;
}

CocoLists::CocoLists(const PlainJson& json, const File& file) : images(coco_entries(json, file, "images")) {
  for (const CocoEntry& category : coco_entries(json, file, "categories")) {
    const std::string name = category.text(category.has("name") ? "name" : "id");
    const bool is_new = categories.emplace(category.whole("id"), name).second;
    if (!is_new) category.refuse("has the id of an earlier category");
  }

  std::map<std::string, size_t> by_id;
  for (const CocoEntry& image : images) {
    const bool is_new = by_id.emplace(image.text("id"), by_id.size()).second;
    if (!is_new) image.refuse("has the id of an earlier image");
  }

  for (const CocoEntry& entry : coco_entries(json, file, "annotations")) {
    const auto image = by_id.find(entry.text("image_id"));
    const int64_t category = entry.whole("category_id");
    if (image == by_id.end()) {
      entry.refuse(fmt::format("is of the image {}, which 'images' does not list", entry.text("image_id")));
    }
    if (!categories.contains(category)) {
      entry.refuse(fmt::format("is of the category {}, which 'categories' does not list", entry.text("category_id")));
    }
    annotations.push_back({.entry = entry, .image = image->second, .category = category});
  }
}

}  // namespace lockstep
