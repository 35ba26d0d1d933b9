// The types that an option can have, and the rules that narrow them.
#pragma once

#include <fmt/format.h>

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/config/span.h"
#include "core/config/value.h"

namespace lockstep {

/// What the config system needs to know about a type of option. types.cpp defines it for the scalar types.
template <class T>
struct OptionType {
  static std::string name();                         ///< What messages and the reference page call the type.
  static Json schema();                              ///< Its JSON schema.
  static Json store(const T& value);                 ///< A value as it is saved in the resolved config.
  static std::optional<T> read(const Value& value);  ///< Empty if `value` is not of this type.
};

/// A count that may also be `all`.
struct CountOrAll {
  std::optional<int64_t> count;  ///< Empty for `all`.
};

/// A list. A single value is read as a list of one.
template <class T>
struct OptionType<std::vector<T>> {
  static std::string name() { return OptionType<T>::name() + " or a list of them"; }
  static Json schema() {
    const Json item = OptionType<T>::schema();
    return {{"anyOf", Json::array({item, {{"type", "array"}, {"items", item}}})}};
  }

  static Json store(const std::vector<T>& values) {
    Json list = Json::array();
    for (const T& value : values) list.push_back(OptionType<T>::store(value));
    return list;
  }

  static std::optional<std::vector<T>> read(const Value& value) {
    std::vector<T> values;
    for (const Value& item : value.kind == Value::Kind::kList ? value.items : std::vector{value}) {
      const auto parsed = OptionType<T>::read(item);
      if (!parsed) return std::nullopt;
      values.push_back(*parsed);
    }
    return values;
  }
};

using Pair = std::array<double, 2>;

template <>
struct OptionType<Pair> {
  static std::string name() { return "a list of two numbers"; }
  static Json schema() {
    return {{"type", "array"}, {"items", {{"type", "number"}}}, {"minItems", 2}, {"maxItems", 2}};
  }
  static Json store(const Pair& pair) { return pair; }
  static std::optional<Pair> read(const Value& value) {
    const auto numbers = OptionType<std::vector<double>>::read(value);
    if (!numbers || numbers->size() != 2) return std::nullopt;
    return Pair{numbers->front(), numbers->back()};
  }
};

/// A condition that an option's value must meet, beyond being of the right type.
struct Rule {
  std::string text;                        ///< The condition as messages give it, such as "above 0".
  std::function<bool(const Json&)> holds;  ///< Is given the stored form of the value, or of each item of a list.
  Json schema = Json::object();            ///< What the condition adds to the option's JSON schema.
  std::vector<std::string> choices;        ///< The valid names, if the rule is `one_of`.
};

/// Among the choices of `one_of`, this stands for the path of any file from `lockstep.save_model`.
inline constexpr const char* kModuleChoice = "FILE.pt";
inline bool names_a_module(std::string_view text) { return text.ends_with(".pt"); }

Rule above(double low);
Rule at_least(double low);
Rule within(double low, double high);  ///< Both ends included.
Rule share();                          ///< At least 0 and below 1.
Rule one_of(std::vector<std::string> choices);
Rule length();          ///< A span in steps or epochs.
Rule period();          ///< A span in steps or epochs above 0, or never.
Rule time_or_never();   ///< A span in seconds, minutes or hours above 0, or never.
Rule period_or_time();  ///< Any span above 0, or never.

}  // namespace lockstep
