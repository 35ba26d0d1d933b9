// Parses COCO's JSON files, and reads their entries with error messages that say where a mistake is.
#pragma once

#include "tasks/detection/boxes/annotations.h"

namespace lockstep::detection {

/// Unlike `Json`, this does not keep the order of an object's keys.
using PlainJson = nlohmann::json;

/// Parses a file without its "segmentation" entries, which are most of a COCO file and are not needed.
PlainJson read_coco_json(const File& file);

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

  [[nodiscard]] Rectangle box() const;

  /// Reads the box's rotation in degrees, which CVAT keeps among the attributes.
  [[nodiscard]] double rotation() const;

  [[noreturn]] void refuse(const std::string& problem) const;

 private:
  const PlainJson& json_;
  std::string place_;
};

/// Returns the items of the list `key`, or of `json` itself if it is a list. They refer to `json`.
std::vector<CocoEntry> coco_entries(const PlainJson& json, const File& file, const char* key);

}  // namespace lockstep::detection
