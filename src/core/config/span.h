// The type of the options that say how long something lasts or how often it happens, such as `train.duration`.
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

  /// Reads a number and a unit, in the singular or the plural. The result is empty if the text is not a span.
  static std::optional<Span> parse(std::string_view text);

  /// The span as text that `parse` reads back.
  [[nodiscard]] std::string text() const;
  bool operator==(const Span&) const = default;
};

}  // namespace lockstep
