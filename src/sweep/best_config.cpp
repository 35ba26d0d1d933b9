#include "sweep/best_config.h"

#include "core/config/value.h"

namespace lockstep::sweep {
namespace {

/// Returns those parts of `resolved` that the user's config `given` mentions.
Json as_far_as_given(const Value& given, const Json& resolved) {
  if (given.text == "auto") return "auto";
  if (!resolved.is_object()) return resolved;
  if (given.kind == Value::Kind::kScalar) return {{"name", resolved.value("name", Json(given.text))}};

  Json chosen = Json::object();
  for (const auto& [key, value] : resolved.items()) {
    const Value own = given.get(key);
    if (own.kind == Value::Kind::kNull) continue;
    chosen[key] = key == "settled" ? value : as_far_as_given(own, value);
  }
  return chosen;
}

}  // namespace

Json best_config(const Json& given, const Json& values, const Json& resolved) {
  Value config = to_value(given, "the journal");
  for (const auto& [key, value] : values.items()) config.set(key, to_value(value, "the journal"));
  return as_far_as_given(config, resolved);
}

}  // namespace lockstep::sweep
