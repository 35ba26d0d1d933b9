// Reading a config. A `Scope` is one place in the tree of keys. Each option is looked up there, checked, and recorded
// in the `Ledger` that all scopes of one config share.
#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/config/types.h"

namespace lockstep {

/// What happens when a key differs from that of the run being resumed.
enum class OnResume : uint8_t {
  kRefuse,  ///< It would be another run.
  kNotice,  ///< The same mathematics with other rounding.
  kAllow,   ///< The arithmetic is left alone.
};

/// A kind that a config has chosen, as `optimizer.name: adam` chooses Adam.
struct Choice {
  std::string key, kind;

  bool operator==(const Choice&) const = default;
};

/// The record of one option. Parsing, resuming, `lockstep options` and the schema all read it.
struct Declaration {
  std::string key;           ///< "optimizer.lr"; inside a list, "augment[].scale".
  std::string type;          ///< For people.
  Json schema;               ///< For editors.
  std::string default_text;  ///< The default, or "required", "auto" or "none".
  Rule rule;
  std::string doc;
  OnResume on_resume = OnResume::kRefuse;
  bool is_path = false;  ///< Whether it says where something lies on this machine.

  /// The choices under which this option exists, the outermost first: perhaps a task, then a model. Options of one name
  /// that belong to different kinds are different options.
  std::vector<Choice> only_for;
};

/// All that one reading of a config has found.
struct Ledger {
  bool describing = false;  ///< Visit every kind and list, so as to declare all options.
  std::vector<Declaration> declarations;
  Json resolved = Json::object();
  std::vector<std::string> problems;
  std::set<std::string> left_open;  ///< The keys of automatic options for which the user gave no value.

  /// Set when the last automatic option has been settled. From then on, to change a value is a bug, and throws.
  bool frozen = false;

  struct Visited {
    Value given;
    std::vector<std::string> known;
  };
  std::map<std::string, Visited> sections;  ///< By key.

  /// Throws one InputError with all unknown keys and other problems, if there are any.
  void check() const;
};

/// A place in the config being read.
class Scope {
 public:
  /// The root. Automatic options that `given` leaves open take their values from `stored`, an earlier resolved config.
  explicit Scope(Value given, Value stored = {});

  /// A root under which every option is declared.
  static Scope describe();

  [[nodiscard]] Ledger& ledger() const { return *ledger_; }
  [[nodiscard]] const Value& given() const { return given_; }
  [[nodiscard]] const std::string& key() const { return key_; }

  /// The entry `name` of this section, which is thereby known.
  [[nodiscard]] Scope operator[](const std::string& name) const;

  /// The items of this list. Each is a section, which may be written `name` or `name: {options}`.
  [[nodiscard]] std::vector<Scope> items() const;

  /// This place, while reading the options of the `kind` that the key `selector` chooses.
  [[nodiscard]] Scope only_for(const Scope& selector, const std::string& kind) const;

  /// This place with the stored value, or else `value`, where the user gave none or `auto`.
  [[nodiscard]] Scope or_automatic(const Value& value = {}) const;

  /// This place with `defaults` wherever the user gave nothing.
  [[nodiscard]] Scope with_defaults(const Value& defaults) const;

  void declare(Declaration declaration) const;

  /// Writes the value that this place ends up with.
  void resolve(Json value) const;

  /// Notes a problem, to be reported with the others by `Ledger::check`.
  void complain(const std::string& problem) const;

  /// Reports a problem that was found after reading, such as a clash with the data.
  [[noreturn]] void refuse(const std::string& problem) const;

  /// The given value if it is a T that obeys `rule`. A wrong one is complained of.
  template <class T>
  [[nodiscard]] std::optional<T> read(const Rule& rule) const {
    if (given_.kind == Value::Kind::kNull) return std::nullopt;

    auto value = OptionType<T>::read(given_);
    if (!value) complain_of_type(OptionType<T>::name());
    if constexpr (std::is_same_v<T, std::string>) {
      if (value && names_a_module(*value) && std::ranges::count(rule.choices, kModuleChoice) > 0)
        value = OptionType<fs::path>::read(given_).value_or("").string();
    }

    if (!value || !obeys(OptionType<T>::store(*value), rule)) return std::nullopt;
    return value;
  }

 private:
  [[nodiscard]] std::string locate(const std::string& problem) const;
  [[nodiscard]] bool obeys(const Json& value, const Rule& rule) const;
  void complain_of_type(const std::string& type) const;

  std::shared_ptr<Ledger> ledger_ = std::make_shared<Ledger>();
  Value given_, stored_;
  std::string key_, generic_key_;  // "augment[1].scale" and "augment[].scale".
  Json::json_pointer pointer_;
  std::vector<Choice> only_for_;
};

}  // namespace lockstep
