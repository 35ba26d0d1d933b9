// Parses COCO's JSON files, and reads their entries with error messages that say where a mistake is.
#pragma once

#include <array>
#include <map>
#include <optional>

#include "core/json.h"
#include "formats/file_tree.h"

namespace lockstep {

/// Unlike `Json`, this does not keep the order of an object's keys.
using PlainJson = nlohmann::json;

/// Parses a file. Its "segmentation" entries, which are most of a COCO file, are kept only `with_shapes`.
PlainJson read_coco_json(const File& file, bool with_shapes);

/// One item of a list in a COCO file. Its readers throw an error that names its place if a value is missing or wrong.
class CocoEntry {
 public:
  CocoEntry(const PlainJson& json, std::string place) : json_(json), place_(std::move(place)) {}

  [[nodiscard]] bool has(const char* key) const;
  [[nodiscard]] bool is_text(const char* key) const;

  /// Reads a value as text, even if it is a number, as an id may be.
  [[nodiscard]] std::string text(const char* key) const;

  [[nodiscard]] double number(const char* key) const;
  [[nodiscard]] std::optional<double> optional_number(const char* key) const;
  [[nodiscard]] int64_t whole(const char* key) const;

  /// Reads a width or a height. It is 0 if it is not a number: some tools write "" or "n/a".
  [[nodiscard]] int64_t side(const char* key) const;

  /// Left, top, width and height.
  [[nodiscard]] std::array<double, 4> box() const;

  /// Reads the box's rotation in degrees, which CVAT keeps among the attributes.
  [[nodiscard]] double rotation() const;

  [[nodiscard]] const PlainJson& json() const { return json_; }

  [[noreturn]] void refuse(const std::string& problem) const;

 private:
  const PlainJson& json_;
  std::string place_;
};

/// Returns the items of the list `key`, or of `json` itself if it is a list. They refer to `json`.
std::vector<CocoEntry> coco_entries(const PlainJson& json, const File& file, const char* key);

/// The three lists of a dataset, checked against each other. The entries refer to the JSON that they came from.
struct CocoLists {
  CocoLists(const PlainJson& json, const File& file);

  struct Annotation {
    CocoEntry entry;
    size_t image;      ///< Its place in `images`.
    int64_t category;  ///< Its key in `categories`.
  };

  std::map<int64_t, std::string> categories;
  std::vector<CocoEntry> images;
  std::vector<Annotation> annotations;
};

/// The path that an entry of `images` gives.
inline std::string coco_image_name(const CocoEntry& image) {
  return image.text(image.has("file_name") ? "file_name" : "id");
}

}  // namespace lockstep
