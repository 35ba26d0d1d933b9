#include "core/config/scope.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/error.h"
#include "core/text.h"

namespace lockstep {
namespace {

std::string child_key(const std::string& parent, const std::string& name) {
  return parent.empty() ? name : parent + "." + name;
}

/// Expands the short forms `name` and, for an item of a list, `name: {options}`.
Value as_section(const Value& value, bool is_item) {
  if (value.kind == Value::Kind::kScalar) return {Value::Kind::kMap, value.origin, {}, {"name"}, {value}};
  if (!is_item || value.keys.size() != 1) return value;

  Value section = value.items[0];
  if (section.kind != Value::Kind::kMap && section.kind != Value::Kind::kNull) return value;
  section.set("name", Value::scalar(value.keys[0], value.origin));
  return section;
}

/// `given`, with the entries of `defaults` wherever it has none.
Value filled_in(Value given, const Value& defaults) {
  if (given.kind == Value::Kind::kNull) return defaults;
  if (given.kind == Value::Kind::kList) return given;
  for (size_t i = 0; i < defaults.keys.size(); ++i) {
    const std::string& key = defaults.keys[i];
    given.set(key, filled_in(as_section(given, false).get(key), defaults.items[i]));
  }
  return given;
}

/// The valid key that an unknown one most likely stands for.
std::string advise(const Ledger& ledger, const std::string& section, const std::string& name) {
  static const std::map<std::string, std::string> kNamesInOtherTrainers{
      {"epochs", "duration"},  {"num_epochs", "duration"}, {"max_epochs", "duration"}, {"steps", "duration"},
      {"learning_rate", "lr"}, {"num_workers", "workers"}, {"scheduler", "schedule"},  {"dataset", "data"},
      {"training", "train"},   {"type", "name"},           {"amp", "precision"},       {"augmentation", "augment"}};
  const auto foreign = kNamesInOtherTrainers.find(lowercase(name));
  const std::string meant = foreign == kNamesInOtherTrainers.end() ? name : foreign->second;

  const auto& known = ledger.sections.at(section).known;
  if (const auto near = nearest(meant, known)) return fmt::format("did you mean '{}'?", child_key(section, *near));

  // The key may be right, but in the wrong section.
  for (const Declaration& other : ledger.declarations) {
    if (other.key == meant) return fmt::format("did you mean '{}'?", other.key) + (section.empty() ? " Nest it." : "");
    if (other.key.ends_with("." + meant)) return fmt::format("did you mean '{}'?", other.key);
  }
  return fmt::format("the keys here are {}", fmt::join(known, ", "));
}

}  // namespace

void Ledger::check() const {
  std::vector<std::string> all;
  for (const auto& [key, section] : sections) {
    for (size_t i = 0; i < section.given.keys.size(); ++i) {
      const std::string& name = section.given.keys[i];
      const Value& value = section.given.items[i];
      // A null removes a key, which lets the command line drop one that a file sets for another kind.
      const bool removed = value.kind == Value::Kind::kNull && value.origin.place == "command line";
      if (removed || std::ranges::count(section.known, name) > 0) continue;
      all.push_back(
          fmt::format("{}: unknown key '{}'; {}", value.origin.place, child_key(key, name), advise(*this, key, name)));
    }
  }

  all.insert(all.end(), problems.begin(), problems.end());
  if (!all.empty()) throw InputError("{}", fmt::join(all, "\n"));
}

Scope::Scope(Value given, Value stored) : given_(std::move(given)), stored_(std::move(stored)) {}

Scope Scope::describe() {
  Scope root({});
  root.ledger_->describing = true;
  return root;
}

Scope Scope::operator[](const std::string& name) const {
  const Value section = as_section(given_, false);
  const auto [visited, first] = ledger_->sections.try_emplace(key_, section);
  if (first && section.kind == Value::Kind::kList) complain("expected 'key: value' entries, but found a list");
  if (std::ranges::count(visited->second.known, name) == 0) visited->second.known.push_back(name);

  Scope child = *this;
  child.given_ = section.get(name);
  child.stored_ = stored_.get(name);
  child.key_ = child_key(key_, name);
  child.generic_key_ = child_key(generic_key_, name);
  child.pointer_ /= name;
  return child;
}

std::vector<Scope> Scope::items() const {
  resolve(Json::array());
  const bool alone = given_.kind != Value::Kind::kList && (given_.kind != Value::Kind::kNull || ledger_->describing);

  std::vector<Scope> scopes;
  for (const Value& value : alone ? std::vector{given_} : given_.items) {
    Scope item = *this;
    item.given_ = as_section(value, true);
    item.stored_ = {};
    item.key_ = fmt::format("{}[{}]", key_, scopes.size());
    item.generic_key_ += "[]";
    item.pointer_ /= scopes.size();
    scopes.push_back(std::move(item));
  }
  return scopes;
}

Scope Scope::only_for(const Scope& selector, const std::string& kind) const {
  Scope scope = *this;
  scope.only_for_.push_back({selector.generic_key_, kind});
  return scope;
}

Scope Scope::or_automatic(const Value& value) const {
  const auto open = [](const Value& v) { return v.kind == Value::Kind::kNull || lowercase(v.text) == "auto"; };
  Scope scope = *this;
  if (open(given_)) {
    scope.given_ = open(stored_) ? value : stored_;
    ledger_->left_open.insert(key_);
  }
  return scope;
}

Scope Scope::with_defaults(const Value& defaults) const {
  Scope scope = *this;
  scope.given_ = filled_in(given_, defaults);
  return scope;
}

void Scope::declare(Declaration declaration) const {
  declaration.key = generic_key_;
  declaration.only_for = only_for_;

  // Each item of a list declares its options again.
  const auto is_same = [&](const Declaration& other) {
    return other.key == declaration.key && other.only_for == declaration.only_for;
  };
  if (std::ranges::none_of(ledger_->declarations, is_same)) ledger_->declarations.push_back(std::move(declaration));
}

void Scope::resolve(Json value) const {
  if (ledger_->frozen) throw std::logic_error(key_ + " is changed after the config was settled");
  ledger_->resolved[pointer_] = std::move(value);
}

std::string Scope::locate(const std::string& problem) const {
  return fmt::format("{}{}{}: {}", given_.origin.place, given_.origin.place.empty() ? "" : ": ", key_, problem);
}

void Scope::complain(const std::string& problem) const { ledger_->problems.push_back(locate(problem)); }

void Scope::refuse(const std::string& problem) const { throw InputError("{}", locate(problem)); }

bool Scope::obeys(const Json& value, const Rule& rule) const {
  if (!rule.holds) return true;
  if (value.is_array()) return std::ranges::all_of(value, [&](const Json& item) { return obeys(item, rule); });
  if (rule.holds(value)) return true;

  const std::string text = value.is_string() ? value.get<std::string>() : to_text(value);
  complain(rule.choices.empty() ? fmt::format("{} is out of range; it must be {}", text, rule.text)
                                : fmt::format("'{}' is not known; {}", text, suggest(text, rule.choices)));
  return false;
}

void Scope::complain_of_type(const std::string& type) const {
  const char* shape = given_.kind == Value::Kind::kList ? "a list of something else" : "a section";
  const std::string found = given_.kind == Value::Kind::kScalar ? fmt::format("'{}'", given_.text) : shape;
  complain(fmt::format("expected {}, but found {}", type, found));
}

}  // namespace lockstep
