#include "data/images/planes_config.h"

#include <set>

#include "core/text.h"

namespace lockstep {
namespace {

std::string in_capitals(std::string text) {
  for (char& letter : text) letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
  return text;
}

/// Names and numbers are both read as text, and a config may give a number as a number.
Json name_or_number() { return {{"type", {"string", "integer"}}}; }

}  // namespace

Rule PlanesConfig::channel_rule() {
  const auto holds = [](const Json& channel) { return parse_number<int64_t>(text_of(channel)).value_or(1) >= 1; };
  return {"a name, or a number counted from 1", holds, name_or_number()};
}

Rule PlanesConfig::projection_rule() {
  const auto holds = [](const Json& way) {
    static const std::set<std::string> kWays{"max", "min", "mean", "middle", "channels"};
    return kWays.contains(text_of(way)) || parse_number<int64_t>(text_of(way)).value_or(0) >= 1;
  };
  return {"max, min, mean, middle, channels, or a number counted from 1", holds, name_or_number()};
}

Rule PlanesConfig::axes_rule() {
  const auto holds = [](const Json& given) {
    const std::string axes = in_capitals(given);
    const std::set<char> letters(axes.begin(), axes.end());
    return letters.size() == axes.size() && letters.contains('Y') && letters.contains('X') &&
           axes.find_first_not_of("TZCYX") == std::string::npos;
  };
  return {"Y and X with any of C, Z and T, each once, as in CYX or ZYXC", holds};
}

PlanesConfig::PlanesConfig(const Scope& scope) : Section(scope) {
  if (std::set(channels.begin(), channels.end()).size() < channels.size())
    scope["channels"].complain("a channel is listed twice");
}

PlaneChoice PlanesConfig::choice() const {
  return {.axes = in_capitals(axes.value_or("")),
          .channels = channels,
          .slices = slices.value_or(""),
          .frames = frames.value_or("")};
}

}  // namespace lockstep
