#include "core/config/span.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/text.h"

namespace lockstep {
namespace {

constexpr double kLongestSpan = 1e9;

}  // namespace

std::optional<Span> Span::parse(std::string_view text) {
  const std::string lower = lowercase(text);
  if (lower == "never") return Span{};

  const size_t number_end = std::min(lower.find_last_of("0123456789") + 1, lower.size());
  const auto amount = parse_number<double>(lower.substr(0, number_end));
  const auto words = split_words(lower.substr(number_end), " ");
  if (!amount || *amount < 0 || *amount > kLongestSpan || words.size() != 1) return std::nullopt;

  const auto unit_is = [&](const std::string& unit) { return words[0] == unit || words[0] == unit + "s"; };
  if (unit_is("step") && *amount == std::floor(*amount)) return Span{*amount, Unit::kSteps};
  if (unit_is("epoch")) return epochs(*amount);
  if (unit_is("second")) return Span{*amount, Unit::kSeconds};
  if (unit_is("minute")) return minutes(*amount);
  if (unit_is("hour")) return minutes(60 * *amount);
  return std::nullopt;
}

std::string Span::text() const {
  const auto with_unit = [](double count, const char* name) {
    return fmt::format("{} {}{}", count, name, count == 1 ? "" : "s");
  };

  if (unit == Unit::kNever) return "never";
  if (unit == Unit::kSteps) return with_unit(amount, "step");
  if (unit == Unit::kEpochs) return with_unit(amount, "epoch");
  if (std::fmod(amount, 60) == 0) return with_unit(amount / 60, "minute");
  return with_unit(amount, "second");
}

}  // namespace lockstep
