// The tool that each converter works with. It holds the foreign config, and the lockstep config that is being built.
#pragma once

#include <map>

#include "core/config/types.h"
#include "core/error.h"

namespace lockstep {

/// Another trainer's config in lockstep's terms.
struct Conversion {
  Json config = Json::object();
  Json notes = Json::object();  ///< Says for some foreign keys why they have no effect, or how their meaning changed.
};

/// Builds a lockstep config from a foreign one. Reading a foreign key marks it as handled, so it can be read only once.
///
/// A `key` is a dotted key of the foreign config, such as "optim.lr". A `pointer` is a place in the new config, such as
/// "/optimizer/lr". A value that is null or absent is left out of the new config.
class Converter {
 public:
  Converter(const Value& foreign, int64_t gpus);

  [[nodiscard]] int64_t gpus() const { return gpus_; }

  /// Returns the whole foreign config, including the keys that have been handled.
  [[nodiscard]] const Value& foreign() const { return foreign_; }

  /// Returns the value of a key, or null. Text that looks like a number or a boolean becomes one.
  Json take(const std::string& key);

  /// These take a key's value, and return `fallback` if it has none. A value of another type is an InputError.
  double number(const std::string& key, double fallback);
  int64_t whole_number(const std::string& key, int64_t fallback);
  bool flag(const std::string& key, bool fallback = false);

  /// Takes a value of any type as text.
  std::string text(const std::string& key, const std::string& fallback = {});

  /// Lists the unhandled keys that are `prefix` or lie under it.
  [[nodiscard]] std::vector<std::string> keys_under(const std::string& prefix) const;

  void set(const std::string& pointer, const Json& value);

  /// Carries a value over as it is.
  void move(const std::string& key, const std::string& pointer) { set(pointer, take(key)); }

  /// Carries a count over with a unit, so that 5 becomes "5 epochs".
  void move_span(const std::string& key, const std::string& pointer, const char* unit = "steps",
                 std::optional<int64_t> fallback = {});

  /// Turns a batch size per GPU and pass into train.batch_size and train.micro_batch_size. A step has `accumulation`
  /// passes. Set train.sync_norm before calling this.
  void move_batch(const std::string& key, int64_t accumulation = 1, int64_t fallback = 0);

  /// Sets fp32 unless the flag is on, since the other trainers use mixed precision only when they are told to.
  void move_mixed_precision(const std::string& key);

  void note(const std::string& key, const std::string& text) { result_.notes[key] = text; }

  /// Notes that the key, or each one under it, has no effect. Keys that have been handled already get no note.
  void drop(const std::string& key, const std::string& why);

  /// Notes each key that is still unhandled, and returns the result.
  Conversion finish();

 private:
  void flatten(const std::string& prefix, const Value& value);

  const Value& foreign_;
  int64_t gpus_;
  std::map<std::string, Value> unhandled_;
  Conversion result_;
};

}  // namespace lockstep
