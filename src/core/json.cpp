#include "core/json.h"

#include "core/error.h"

namespace lockstep {

void require_shallow_json(std::string_view text) {
  constexpr int kDeepestJson = 100;
  int64_t depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char letter = text[i];
    if (letter == '"') in_string = !in_string;
    if (in_string) {
      if (letter == '\\') ++i;  // Skips the escaped character.
      continue;
    }

    if (letter == '[' || letter == '{') ++depth;
    if (letter == ']' || letter == '}') --depth;
    if (depth > kDeepestJson) {
      throw InputError("its JSON is nested over {} levels deep, which is the limit", kDeepestJson);
    }
  }
}

std::string text_of(const Json& value) { return value.is_string() ? value.get<std::string>() : to_text(value); }

}  // namespace lockstep
