#include "core/config/span.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/text.h"

namespace lockstep {
namespace {

constexpr double kLongestSpan = 1e9;

int64_t samples_in(const Span& epochs, int64_t epoch_size) {
  return std::llround(epochs.amount * static_cast<double>(epoch_size));
}

}  // namespace

std::optional<Span> Span::parse(std::string_view text) {
  const std::string lower = lowercase(text);
  if (lower == "never") return Span{};
  const size_t end = std::min(lower.find_last_of("0123456789") + 1, lower.size());
  const auto amount = parse_number<double>(lower.substr(0, end));
  const auto words = split_words(lower.substr(end), " ");
  if (!amount || *amount < 0 || *amount > kLongestSpan || words.size() != 1) return std::nullopt;
  const auto is = [&](const std::string& unit) { return words[0] == unit || words[0] == unit + "s"; };
  if (is("step") && *amount == std::floor(*amount)) return Span{*amount, Unit::kSteps};
  if (is("epoch")) return epochs(*amount);
  if (is("second")) return Span{*amount, Unit::kSeconds};
  if (is("minute")) return minutes(*amount);
  if (is("hour")) return minutes(60 * *amount);
  return std::nullopt;
}

std::string Span::text() const {
  const auto of = [](double count, const char* name) {
    return fmt::format("{} {}{}", count, name, count == 1 ? "" : "s");
  };
  if (unit == Unit::kNever) return "never";
  if (unit == Unit::kSeconds) return std::fmod(amount, 60) == 0 ? of(amount / 60, "minute") : of(amount, "second");
  return of(amount, unit == Unit::kSteps ? "step" : "epoch");
}

int64_t Clock::steps_until(const Span& span) const {
  if (span.unit == Span::Unit::kSteps) return std::llround(span.amount);
  if (span.unit != Span::Unit::kEpochs) return std::numeric_limits<int64_t>::max();
  const int64_t left = samples_in(span, epoch_size) - position;
  // Division rounds towards zero, which is already upwards for a span that has passed.
  return std::max<int64_t>(0, step + (left > 0 ? left + batch_size - 1 : left) / batch_size);
}

int64_t Clock::periods(const Span& period) const {
  if (period.unit == Span::Unit::kSteps) return step / std::llround(period.amount);
  if (period.unit == Span::Unit::kEpochs) return position / std::max<int64_t>(1, samples_in(period, epoch_size));
  return 0;
}

bool Clock::completes(const Span& period) const {
  Clock before = *this;
  before.advance(-1);
  return step > 0 && periods(period) > before.periods(period);
}

}  // namespace lockstep
