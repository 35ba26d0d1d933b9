#include "core/config/value.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "core/text.h"

namespace lockstep {
namespace {

/// Whether `text` needs no quotes: it is a word that no version of YAML reads as anything but text.
bool is_plain_yaml_word(const std::string& text) {
  static const std::set<std::string> kKeywords{"y", "n", "yes", "no", "on", "off", "true", "false", "null"};
  const std::string lower = lowercase(text);
  return lower.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == std::string::npos && !lower.empty() &&
         std::isalpha(lower[0]) != 0 && !kKeywords.contains(lower);
}

/// Writes a value on one line, in YAML's flow style.
std::string flow_yaml(const Json& json) {
  if (json.is_string()) {
    const std::string text = json.get<std::string>();
    return is_plain_yaml_word(text) ? text : to_text(json);
  }

  if (json.is_primitive()) {
    // YAML 1.1 reads 1e-05 as text, and 1.0e-05 as a number.
    std::string text = to_text(json);
    if (json.is_number_float() && text.find('.') == std::string::npos) text.insert(text.find('e'), ".0");
    return text;
  }

  std::vector<std::string> parts;
  for (const auto& [key, item] : json.items()) parts.push_back((json.is_object() ? key + ": " : "") + flow_yaml(item));
  return json.is_object() ? fmt::format("{{{}}}", fmt::join(parts, ", ")) : fmt::format("[{}]", fmt::join(parts, ", "));
}

}  // namespace

Value Value::get(std::string_view key) const {
  const auto found = std::ranges::find(keys, key);
  return found == keys.end() ? Value{Kind::kNull, origin} : items[found - keys.begin()];
}

void Value::merge(const Value& top) {
  // `optimizer: adamw` is short for `optimizer: {name: adamw}`.
  if (kind == Kind::kScalar && top.kind == Kind::kMap) {
    *this = {.kind = Kind::kMap, .origin = origin, .keys = {"name"}, .items = {*this}};
  }
  if (kind != Kind::kMap || top.kind != Kind::kMap) {
    *this = top;
    return;
  }

  for (size_t i = 0; i < top.keys.size(); ++i) {
    const auto found = std::ranges::find(keys, top.keys[i]);
    if (found != keys.end()) {
      items[found - keys.begin()].merge(top.items[i]);
    } else {
      keys.push_back(top.keys[i]);
      items.push_back(top.items[i]);
    }
  }
}

void Value::set(std::string_view dotted_key, Value value) {
  // The value is wrapped in one map for each part of the key, from the innermost outwards.
  const std::vector<std::string> names = split_words(dotted_key, ".");
  for (size_t i = names.size(); i > 0; --i) {
    value = Value{.kind = Kind::kMap, .origin = value.origin, .keys = {names[i - 1]}, .items = {value}};
  }
  merge(value);
}

Json::json_pointer pointer_to(std::string_view dotted_key) {
  Json::json_pointer pointer;
  for (const std::string& name : split_words(dotted_key, ".")) pointer /= name;
  return pointer;
}

Value to_value(const Json& json, const std::string& place) {
  const Origin origin{place, {}};
  if (json.is_null()) return {Value::Kind::kNull, origin};
  if (json.is_primitive()) return Value::scalar(json.is_string() ? json.get<std::string>() : to_text(json), origin);

  Value value{json.is_object() ? Value::Kind::kMap : Value::Kind::kList, origin};
  for (const auto& [key, item] : json.items()) {
    if (json.is_object()) value.keys.push_back(key);
    value.items.push_back(to_value(item, place));
  }
  return value;
}

std::string to_yaml(const Json& config) {
  std::string text;
  for (const auto& [name, section] : config.items()) {
    if (!section.is_object()) {
      text += fmt::format("{}: {}\n", name, flow_yaml(section));
      continue;
    }
    text += name + ":\n";
    for (const auto& [key, value] : section.items()) text += fmt::format("  {}: {}\n", key, flow_yaml(value));
  }
  return text;
}

Value value_at(Value value, const std::string& dotted_key) {
  for (const std::string& name : split_words(dotted_key, ".")) value = value.get(name);
  return value;
}

bool has_any_key(const Value& value, std::initializer_list<const char*> dotted_keys) {
  return std::ranges::any_of(dotted_keys,
                             [&](const char* key) { return value_at(value, key).kind != Value::Kind::kNull; });
}

}  // namespace lockstep
