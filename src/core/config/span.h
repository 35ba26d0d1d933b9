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

}  // namespace lockstep
