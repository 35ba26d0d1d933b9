// The JSON type, which keeps keys in their order, and safe ways to print and parse it.
#pragma once

#include <nlohmann/json.hpp>

#include <cmath>
#include <string>

namespace lockstep {

using Json = nlohmann::ordered_json;

/// Prints `json`. The text is always valid: non-finite numbers become null, and bytes that are not UTF-8 become U+FFFD.
inline std::string to_text(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

/// Whether `text` is valid UTF-8, so that `to_text` keeps it as it is.
inline bool is_utf8(const std::string& text) { return Json::parse(to_text(text)) == text; }

/// Reads a number that may have been stored as null, as `to_text` stores one that is not finite.
inline double number_or_nan(const Json& json) { return json.is_number() ? json.get<double>() : NAN; }

/// Refuses JSON that is nested over 100 deep. Copying or printing such a value would overflow the stack.
void require_shallow_json(std::string_view text);

/// Parses JSON that lockstep may not have written.
inline Json parse_json(std::string_view text) {
  require_shallow_json(text);
  return Json::parse(text);
}

/// Returns a string without quotes, and any other value as JSON text.
std::string text_of(const Json& value);

}  // namespace lockstep
