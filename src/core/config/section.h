// Each option is declared once, as a member of the config of the component that reads it:
//
//   struct SgdConfig : Section {
//     using Section::Section;
//     double momentum = option("momentum", 0.9, share(), "Share of the velocity kept each step.");
//   };
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <stdexcept>

#include "core/config/scope.h"

namespace lockstep {

/// An option that may be `auto`. Once settled, its value is stored with the run and reused on resume.
template <class T>
class Auto {
 public:
  Auto(Scope scope, std::optional<T> value) : scope_(std::move(scope)), value_(std::move(value)) {}

  /// Takes `value` unless there is one already.
  const T& settle(const T& value) {
    if (!value_) value_ = value;
    scope_.resolve(OptionType<T>::store(*value_));
    return *value_;
  }

  /// Takes `value` in place of an earlier guess.
  void replace(const T& value) { settle(value_.emplace(value)); }

  explicit operator bool() const { return value_.has_value(); }
  const T* operator->() const { return &**this; }
  const T& operator*() const {
    if (!value_) throw std::logic_error(scope_.key() + " is read before it is settled");
    return *value_;
  }

  [[noreturn]] void refuse(const std::string& problem) const { scope_.refuse(problem); }

 private:
  Scope scope_;
  std::optional<T> value_;
};

/// The base of every config struct. A wrong value is noted in the ledger, and the default stands in for it.
class Section {
 public:
  explicit Section(Scope scope) : scope_(std::move(scope)) {}

  [[nodiscard]] const Scope& scope() const { return scope_; }

 protected:
  template <class T>
  T option(const char* name, const T& fallback, const Rule& rule, const char* doc,
           OnResume on_resume = OnResume::kRefuse) const {
    const Json stored = OptionType<T>::store(fallback);
    const Scope place =
        declare<T>(name, stored.is_string() ? stored.get<std::string>() : to_text(stored), rule, doc, on_resume);
    T value = place.read<T>(rule).value_or(fallback);
    place.resolve(OptionType<T>::store(value));
    return value;
  }

  /// The least and the greatest of something.
  Pair ordered_pair(const char* name, const Pair& fallback, const Rule& rule, const char* doc) const {
    const Pair pair = option(name, fallback, rule, doc);
    if (pair[0] > pair[1]) scope_[name].complain("give the least and then the greatest");
    return pair;
  }

  /// An option that may be left out.
  template <class T>
  std::optional<T> optional(const char* name, const Rule& rule, const char* doc,
                            OnResume on_resume = OnResume::kRefuse) const {
    const Scope place = declare<T>(name, "none", rule, doc, on_resume);
    auto value = place.read<T>(rule);
    place.resolve(value ? OptionType<T>::store(*value) : Json());
    return value;
  }

  template <class T>
  T required(const char* name, const Rule& rule, const char* doc, OnResume on_resume = OnResume::kRefuse) const {
    const Scope place = declare<T>(name, "required", rule, doc, on_resume);
    if (place.given().kind == Value::Kind::kNull) {
      place.complain("this key is required; it is " + (rule.text.empty() ? OptionType<T>::name() : rule.text));
    }
    T value = place.read<T>(rule).value_or(T{});
    place.resolve(OptionType<T>::store(value));
    return value;
  }

  template <class T>
  Auto<T> automatic(const char* name, const Rule& rule, const char* doc, OnResume on_resume = OnResume::kRefuse) const {
    const Scope place = declare<T>(name, "auto", rule, doc, on_resume).or_automatic();
    auto value = place.read<T>(rule);
    place.resolve(value ? OptionType<T>::store(*value) : Json("auto"));
    return {place, std::move(value)};
  }

  /// A list of sections; read its `items()`.
  Scope list(const char* name, const char* fallback, const char* doc) const {
    Scope place = scope_[name];
    place.declare({.type = "a list", .schema = {{"type", "array"}}, .fallback = fallback, .doc = doc});
    return place;
  }

 private:
  template <class T>
  Scope declare(const char* name, std::string fallback, const Rule& rule, const char* doc, OnResume on_resume) const {
    Scope place = scope_[name];
    place.declare({{}, OptionType<T>::name(), OptionType<T>::schema(), std::move(fallback), rule, doc, on_resume});
    return place;
  }

  Scope scope_;
};

/// A section whose kinds derive from it.
struct KindSection : Section {
  using Section::Section;
  KindSection(const KindSection&) = delete;
  KindSection& operator=(const KindSection&) = delete;
  virtual ~KindSection() = default;
};

/// One row of a registry: a name, and how to read the options of that kind.
template <class Base>
struct Kind {
  std::string name;
  std::function<std::unique_ptr<Base>(const Scope&)> read;

  template <class Derived>
  static Kind of(std::string name) {
    return {std::move(name), [](const Scope& scope) { return std::make_unique<Derived>(scope); }};
  }
};

template <class Base>
std::vector<std::string> names_of(const std::vector<Kind<Base>>& kinds) {
  std::vector<std::string> names(kinds.size());
  std::ranges::transform(kinds, names.begin(), &Kind<Base>::name);
  return names;
}

/// Reads the key `selector` of `scope` as one of `names`. Empty if it is wrong, or missing with no `fallback`.
std::string read_kind_name(const Scope& scope, const char* selector, const std::vector<std::string>& names,
                           const std::string& fallback, const char* doc);

/// Reads `scope` as the kind called `name`. Null if there is none.
template <class Base>
std::unique_ptr<Base> read_as(const Scope& scope, const std::vector<Kind<Base>>& kinds, const std::string& name) {
  std::unique_ptr<Base> result;
  for (const auto& kind : kinds) {
    if (kind.name == name || scope.ledger().describing) result = kind.read(scope.only_for(kind.name));
  }
  return result;
}

/// Reads a section as the kind that its key `name` chooses. Null after a complaint.
template <class Base>
std::unique_ptr<Base> read_kind(const Scope& scope, const std::vector<Kind<Base>>& kinds, const std::string& fallback,
                                const char* doc) {
  return read_as(scope, kinds, read_kind_name(scope, "name", names_of(kinds), fallback, doc));
}

}  // namespace lockstep
