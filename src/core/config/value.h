// A config as the user wrote it. Scalars stay text: the option that reads one decides its type.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/files.h"
#include "core/json.h"

namespace lockstep {

/// Where a value was written.
struct Origin {
  std::string place;  ///< Such as "cats.yaml:12" or "command line". Error messages start with it.
  fs::path folder;    ///< The folder that relative paths start from.
};

/// A node of a config's tree.
struct Value {
  enum class Kind : uint8_t { kNull, kScalar, kList, kMap };

  Kind kind = Kind::kNull;
  Origin origin;
  std::string text;               ///< A scalar's text.
  std::vector<std::string> keys;  ///< A map's keys, in the order of `items`.
  std::vector<Value> items;       ///< A list's items, or a map's values.

  static Value scalar(std::string text, Origin origin) { return {Kind::kScalar, std::move(origin), std::move(text)}; }

  /// The entry `key` of a map, or else a null that has this value's origin.
  [[nodiscard]] Value get(std::string_view key) const;

  /// Lays `top` over this value. Maps merge by key; anything else replaces what was there.
  void merge(const Value& top);

  /// Merges `value` in at a dotted key.
  void set(std::string_view dotted_key, Value value);
};

/// The JSON pointer to a key such as "train.duration" in a resolved config.
Json::json_pointer pointer_to(std::string_view dotted_key);

/// Reads a YAML or, by its extension, a TOML file.
Value read_config_file(const fs::path& path);

/// Reads YAML that is not a file of its own. `name` stands for it in errors.
Value read_yaml(const std::string& text, const std::string& name);

/// Applies KEY=VALUE arguments, whose values are YAML.
void apply_overrides(Value& config, const std::vector<std::string>& overrides);

/// Turns a stored config back into a value. `place` names it in errors.
Value to_value(const Json& json, const std::string& place);

/// A resolved config as YAML that any parser reads back to the same values.
std::string to_yaml(const Json& config);

/// The value under a key such as "train.duration"; null if there is none.
Value value_at(Value value, const std::string& dotted_key);

/// Whether `value` has something under any of these dotted keys.
bool has_any_key(const Value& value, std::initializer_list<const char*> dotted_keys);

}  // namespace lockstep
