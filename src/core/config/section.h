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

/// An option that may be `auto`, in which case lockstep chooses its value before step 1. That is called settling it,
/// and job/settle.cpp gives the order. A settled value is stored with the run and reused on resume.
template <class T>
class Auto {
 public:
  Auto(Scope scope, std::optional<T> value) : scope_(std::move(scope)), value_(std::move(value)) {}

  /// Takes `value` unless there is one already. Returns the one that it has then.
  const T& settle(const T& value) {
    if (!value_) replace(value);
    return **this;
  }

  /// Takes `value` even if there is one already. It is for options that are records, and not choices.
  void replace(const T& value) {
    scope_.resolve(OptionType<T>::store(value));
    value_ = value;
  }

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
  T option(const char* name, const T& default_value, const Rule& rule, const char* doc,
           OnResume on_resume = OnResume::kRefuse) const {
    const Json stored = OptionType<T>::store(default_value);
    const Scope place =
        declare<T>(name, stored.is_string() ? stored.get<std::string>() : to_text(stored), rule, doc, on_resume);
    T value = place.read<T>(rule).value_or(default_value);
    place.resolve(OptionType<T>::store(value));
    return value;
  }

  /// An option that is a range: a least and a greatest value.
  Pair ordered_pair(const char* name, const Pair& default_value, const Rule& rule, const char* doc) const {
    const Pair pair = option(name, default_value, rule, doc);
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

  /// Declares a list of sections. The caller reads its `items()`.
  Scope list(const char* name, const char* default_text, const char* doc) const {
    Scope place = scope_[name];
    place.declare({.type = "a list", .schema = {{"type", "array"}}, .default_text = default_text, .doc = doc});
    return place;
  }

 private:
  template <class T>
  Scope declare(const char* name, const std::string& default_text, const Rule& rule, const char* doc,
                OnResume on_resume) const {
    Scope place = scope_[name];
    place.declare({.type = OptionType<T>::name(),
                   .schema = OptionType<T>::schema(),
                   .default_text = default_text,
                   .rule = rule,
                   .doc = doc,
                   .on_resume = on_resume,
                   .is_path = std::is_same_v<T, fs::path> || std::is_same_v<T, std::vector<fs::path>>});
    return place;
  }

  Scope scope_;
};

/// The base of a section that comes in several kinds, each with options of its own, as `optimizer` does.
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

/// The names of the rows of a registry.
template <class Row>
std::vector<std::string> names_of(const std::vector<Row>& kinds) {
  std::vector<std::string> names(kinds.size());
  std::ranges::transform(kinds, names.begin(), &Row::name);
  return names;
}

/// Reads the key `selector` of `scope` as one of `names`. Empty if it is wrong, or missing with no `default_name`.
std::string read_kind_name(const Scope& scope, const char* selector, const std::vector<std::string>& names,
                           const std::string& default_name, const char* doc);

/// Reads `scope` as the kind called `name`, which the key `selector` has chosen. Null if there is no such kind.
template <class Row>
auto read_as(const Scope& scope, const Scope& selector, const std::vector<Row>& kinds, const std::string& name) {
  decltype(kinds[0].read(scope)) result;
  for (const Row& kind : kinds) {
    if (kind.name == name || scope.ledger().describing) result = kind.read(scope.only_for(selector, kind.name));
  }
  return result;
}

/// Reads a section as the kind that its key `name` chooses. Null after a complaint.
template <class Base>
std::unique_ptr<Base> read_kind(const Scope& scope, const std::vector<Kind<Base>>& kinds,
                                const std::string& default_name, const char* doc) {
  const std::string name = read_kind_name(scope, "name", names_of(kinds), default_name, doc);
  return read_as(scope, scope["name"], kinds, name);
}

}  // namespace lockstep
