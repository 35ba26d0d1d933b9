#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace lockstep {

/// A length of training: "200 steps", "3 epochs", "10 minutes" or "never".
struct Span {
  enum class Unit : uint8_t { kNever, kSteps, kEpochs, kSeconds };

  double amount = 0;
  Unit unit = Unit::kNever;

  static Span steps(int64_t count) { return {static_cast<double>(count), Unit::kSteps}; }
  static Span epochs(double count) { return {count, Unit::kEpochs}; }
  static Span minutes(double count) { return {60 * count, Unit::kSeconds}; }
  static std::optional<Span> parse(std::string_view text);

  [[nodiscard]] std::string text() const;
  bool operator==(const Span&) const = default;
};

/// A point in a run, which turns spans into step numbers.
struct Clock {
  int64_t step = 0;      ///< Steps taken.
  int64_t position = 0;  ///< Samples taken from the stream.
  int64_t batch_size = 1;
  int64_t epoch_size = 1;
  int64_t plateaus = 0;  ///< How often the watched figure has stalled.

  void advance(int64_t steps = 1) {
    step += steps;
    position += steps * batch_size;
  }

  [[nodiscard]] double epoch() const { return static_cast<double>(position) / static_cast<double>(epoch_size); }

  /// The number of steps taken when `span` has passed. An epoch ends with the step that takes its last sample.
  [[nodiscard]] int64_t steps_until(const Span& span) const;

  /// How many whole `period`s have passed.
  [[nodiscard]] int64_t periods(const Span& period) const;

  /// Whether the last step completed a `period`. Never true of time, which ranks would not agree on.
  [[nodiscard]] bool completes(const Span& period) const;
};

}  // namespace lockstep
