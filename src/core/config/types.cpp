#include "core/config/types.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "core/text.h"

namespace lockstep {

namespace {

/// Each scalar type's name in messages, its JSON schema and its parser. `store` is needed only if Json cannot hold it.
template <class T>
struct Scalar;

template <>
struct Scalar<bool> {
  static constexpr auto kName = "true or false";
  static constexpr auto kSchema = R"({"type": "boolean"})";
  static std::optional<bool> parse(const Value& value) {
    const std::string word = lowercase(value.text);
    if (word == "true" || word == "yes" || word == "on") return true;
    if (word == "false" || word == "no" || word == "off") return false;
    return std::nullopt;
  }
};

template <>
struct Scalar<double> {
  static constexpr auto kName = "a number";
  static constexpr auto kSchema = R"({"type": "number"})";
  static std::optional<double> parse(const Value& value) {
    const auto number = parse_number<double>(value.text);
    return number && std::isfinite(*number) ? number : std::nullopt;
  }
};

template <>
struct Scalar<int64_t> {
  static constexpr auto kName = "a whole number";
  static constexpr auto kSchema = R"({"type": "integer"})";
  static std::optional<int64_t> parse(const Value& value) {
    if (const auto whole = parse_number<int64_t>(value.text)) return whole;

    // 1e4 and 64.0 are whole numbers too.
    constexpr double kLargestExactInteger = 0x1p53;
    const auto real = parse_number<double>(value.text);
    if (!real || *real != std::floor(*real) || std::abs(*real) > kLargestExactInteger) return std::nullopt;
    return std::llround(*real);
  }
};

template <>
struct Scalar<std::string> {
  static constexpr auto kName = "text";
  static constexpr auto kSchema = R"({"type": "string"})";
  static std::optional<std::string> parse(const Value& value) { return value.text; }
};

template <>
struct Scalar<fs::path> {
  static constexpr auto kName = "a path";
  static constexpr auto kSchema = R"({"type": "string"})";
  static Json store(const fs::path& path) { return path.string(); }
  static std::optional<fs::path> parse(const Value& value) {
    if (value.text.empty()) return std::nullopt;
    const fs::path path = expand_home(value.text);
    return (value.origin.folder / path).lexically_normal();
  }
};

template <>
struct Scalar<Span> {
  static constexpr auto kName = "a span such as '200 steps' or '3 epochs'";
  static constexpr auto kSchema = R"({"type": "string"})";
  static Json store(const Span& span) { return span.text(); }
  static std::optional<Span> parse(const Value& value) { return Span::parse(value.text); }
};

template <>
struct Scalar<CountOrAll> {
  static constexpr auto kName = "a whole number above 0, or all";
  static constexpr auto kSchema = R"({"anyOf": [{"type": "integer", "minimum": 1}, {"const": "all"}]})";
  static Json store(const CountOrAll& value) { return value.count ? Json(*value.count) : Json("all"); }
  static std::optional<CountOrAll> parse(const Value& value) {
    const auto count = parse_number<int64_t>(value.text);
    if (lowercase(value.text) == "all" || count > 0) return CountOrAll{count};
    return std::nullopt;
  }
};

/// A rule for spans, which are stored as text.
Rule span_rule(std::string text, bool (*holds)(const Span&)) {
  return {std::move(text),
          [holds](const Json& value) { return holds(Span::parse(value.get<std::string>()).value_or(Span{})); }};
}

}  // namespace

template <class T>
std::string OptionType<T>::name() {
  return Scalar<T>::kName;
}

template <class T>
Json OptionType<T>::schema() {
  return Json::parse(Scalar<T>::kSchema);
}

template <class T>
Json OptionType<T>::store(const T& value) {
  if constexpr (requires { Scalar<T>::store(value); }) {
    return Scalar<T>::store(value);
  } else {
    return value;
  }
}

template <class T>
std::optional<T> OptionType<T>::read(const Value& value) {
  return value.kind == Value::Kind::kScalar ? Scalar<T>::parse(value) : std::nullopt;
}

template struct OptionType<bool>;
template struct OptionType<double>;
template struct OptionType<int64_t>;
template struct OptionType<std::string>;
template struct OptionType<fs::path>;
template struct OptionType<Span>;
template struct OptionType<CountOrAll>;

Rule above(double low) {
  return {fmt::format("above {}", low), [=](const Json& value) { return value > low; }, {{"exclusiveMinimum", low}}};
}

Rule at_least(double low) {
  return {fmt::format("at least {}", low), [=](const Json& value) { return value >= low; }, {{"minimum", low}}};
}

Rule within(double low, double high) {
  return {fmt::format("from {} to {}", low, high),
          [=](const Json& value) { return value >= low && value <= high; },
          {{"minimum", low}, {"maximum", high}}};
}

Rule share() {
  return {"at least 0 and below 1",
          [](const Json& value) { return value >= 0 && value < 1; },
          {{"minimum", 0}, {"exclusiveMaximum", 1}}};
}

Rule one_of(std::vector<std::string> choices) {
  const bool takes_module = std::ranges::count(choices, kModuleChoice) > 0;
  const auto holds = [=](const Json& value) {
    const std::string text = value;
    return std::ranges::count(choices, text) > 0 || (takes_module && names_a_module(text));
  };

  const Json listed = {{"enum", choices}};
  const Json schema = takes_module ? Json{{"anyOf", Json::array({listed, {{"pattern", "\\.pt$"}}})}} : listed;
  return {fmt::format("one of {}", fmt::join(choices, ", ")), holds, schema, choices};
}

Rule length() {
  return span_rule("in steps or epochs", [](const Span& span) {
    return span.unit == Span::Unit::kSteps || span.unit == Span::Unit::kEpochs;
  });
}

Rule period() {
  return span_rule("in steps or epochs and above 0, or never", [](const Span& span) {
    return span.unit == Span::Unit::kNever || (span.unit != Span::Unit::kSeconds && span.amount > 0);
  });
}

Rule period_or_time() {
  return span_rule("in steps, epochs, seconds, minutes or hours and above 0, or never",
                   [](const Span& span) { return span.unit == Span::Unit::kNever || span.amount > 0; });
}

Rule time_or_never() {
  return span_rule("a time, or never", [](const Span& span) {
    return span.unit == Span::Unit::kNever || (span.unit == Span::Unit::kSeconds && span.amount > 0);
  });
}

}  // namespace lockstep
