// The tool that each converter works with. It holds the foreign config, and the lockstep config that is being built.
#pragma once

#include <map>

#include "core/config/types.h"
#include "core/error.h"

namespace lockstep {

/// Another trainer's config in lockstep's terms.
struct Conversion {
  Json config = Json::object();
  Json notes = Json::object();  ///< By foreign key: why it has no effect, or how its meaning changed.
};

/// Builds a lockstep config from a foreign one, and knows which of that one's dotted keys have been dealt with.
/// A `pointer` is a place in the new config, such as "/optimizer/lr". Whatever is null or absent is left out.
class Converter {
 public:
  Converter(const Value& foreign, int64_t gpus);

  [[nodiscard]] int64_t gpus() const { return gpus_; }

  /// The whole foreign config, including the keys that have been dealt with.
  [[nodiscard]] const Value& foreign() const { return foreign_; }

  /// The value of a key, typed by its looks.
  Json take(const std::string& key);

  /// These refuse a value of another type.
  double number(const std::string& key, double fallback);
  int64_t whole_number(const std::string& key, int64_t fallback);
  bool flag(const std::string& key, bool fallback = false);

  std::string text(const std::string& key, const std::string& fallback = {});

  /// The keys that are left under `prefix`.
  [[nodiscard]] std::vector<std::string> keys_under(const std::string& prefix) const;

  void set(const std::string& pointer, const Json& value);
  void move(const std::string& key, const std::string& pointer) { set(pointer, take(key)); }

  /// A count, as a span of this unit.
  void move_span(const std::string& key, const std::string& pointer, const char* unit = "steps",
                 std::optional<int64_t> fallback = {});

  /// The samples of one pass on one GPU, of which a step has `accumulation`.
  void move_batch(const std::string& key, int64_t accumulation = 1, int64_t fallback = 0);

  /// A script that is not told to use it does not.
  void move_mixed_precision(const std::string& key);

  void note(const std::string& key, const std::string& text) { result_.notes[key] = text; }

  /// Notes that the key, or each one under it, has no effect.
  void drop(const std::string& key, const std::string& why);

  Conversion finish();

 private:
  void flatten(const std::string& prefix, const Value& value);

  const Value& foreign_;
  int64_t gpus_;
  std::map<std::string, Value> left_;
  Conversion result_;
};

/// A string as it is, and anything else as JSON.
std::string text_of(const Json& value);

}  // namespace lockstep
