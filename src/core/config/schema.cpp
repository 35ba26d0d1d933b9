#include "core/config/schema.h"

#include "core/config/reference.h"

namespace lockstep {
namespace {

using Declarations = std::vector<const Declaration*>;

/// A schema that allows what any of `forms` allows. Forms that repeat are left out.
Json any_of_forms(const std::vector<Json>& forms) {
  Json distinct = Json::array();
  for (const Json& form : forms) {
    if (std::ranges::count(distinct, form) == 0) distinct.push_back(form);
  }
  return {{"anyOf", distinct}};
}

/// The schema of a type, narrowed by a rule. A rule applies to each item of a list.
Json narrowed(Json type, const Json& rule) {
  if (type.contains("anyOf")) {
    for (Json& form : type["anyOf"]) form = narrowed(form, rule);
  } else if (type.contains("items")) {
    type["items"] = narrowed(type["items"], rule);
  } else {
    type.update(rule);
  }
  return type;
}

/// The schema of one key, which several kinds may have declared. A null stands for a key that is left out.
Json value_schema(const Declarations& options) {
  std::vector<Json> forms{{{"type", "null"}}};
  for (const Declaration* option : options) {
    forms.push_back(narrowed(option->schema, option->rule.schema));
    if (option->default_text == "auto") forms.push_back({{"const", "auto"}});
  }
  return any_of_forms(forms);
}

/// The options that exist when `choice` has been made.
Declarations options_given(const Choice& choice, Declarations options) {
  std::erase_if(options, [&](const Declaration* option) {
    const auto made = std::ranges::find(option->only_for, choice.key, &Choice::key);
    return made != option->only_for.end() && made->kind != choice.kind;
  });
  return options;
}

/// The schemas of sections, each stored once. Most sections are the same for every task.
class Definitions {
 public:
  /// Returns a reference to `schema`, under a name that begins with `key`.
  Json refer_to(const std::string& key, const Json& schema) {
    std::string stem = key;
    std::erase_if(stem, [](char c) { return c == '[' || c == ']'; });

    std::string name = stem;
    for (int number = 2; by_name_.contains(name) && by_name_[name] != schema; ++number)
      name = fmt::format("{}-{}", stem, number);
    by_name_[name] = schema;
    return {{"$ref", "#/$defs/" + name}};
  }

  [[nodiscard]] const Json& all() const { return by_name_; }

 private:
  Json by_name_ = Json::object();
};

/// The options of one section, such as "model.backbone." or "augment[].", and of the sections within it.
class SectionSchema {
 public:
  SectionSchema(std::string prefix, const Declarations& options, Definitions& definitions)
      : prefix_(std::move(prefix)), options_(options), definitions_(definitions) {
    for (const Declaration* option : options) {
      const size_t end = option->key.find_first_of(".[", prefix_.size());
      by_entry_[option->key.substr(prefix_.size(), end - prefix_.size())].push_back(option);
    }
  }

  /// The section as `key: value` entries.
  [[nodiscard]] Json as_object() const {
    Json schema = {{"type", "object"}, {"properties", Json::object()}, {"additionalProperties", false}};
    for (const auto& [name, options] : by_entry_) schema["properties"][name] = entry_schema(name, options);

    for (const auto& [rules, kinds] : kinds_by_rules()) {
      const Json is_chosen = {{"properties", {{"name", {{"enum", kinds}}}}}, {"required", Json::array({"name"})}};
      schema["allOf"].push_back({{"if", is_chosen}, {"then", {{"properties", rules}}}});
    }
    return schema;
  }

  /// All the ways to write the section. One that has a `name` may be that name alone.
  [[nodiscard]] std::vector<Json> forms() const {
    std::vector<Json> forms{as_object(), {{"type", "null"}}};
    if (by_entry_.contains("name")) forms.push_back(value_schema(by_entry_.at("name")));
    return forms;
  }

  /// An item of a list may also be written `name: {options}`.
  [[nodiscard]] std::vector<Json> forms_as_item() const {
    std::vector<Json> all = forms();
    Json by_kind = Json::object();
    for (const std::string& kind : kinds()) {
      Json options = of_kind(kind).entries_alone();
      options["type"] = {"object", "null"};
      by_kind[kind] = options;
    }
    if (!by_kind.empty()) {
      all.push_back(
          {{"type", "object"}, {"properties", by_kind}, {"additionalProperties", false}, {"maxProperties", 1}});
    }
    return all;
  }

 private:
  [[nodiscard]] Json entry_schema(const std::string& name, const Declarations& options) const {
    const std::string key = prefix_ + name;
    Declarations itself;
    Declarations within;
    std::ranges::partition_copy(options, std::back_inserter(itself), std::back_inserter(within),
                                [&](const Declaration* option) { return option->key == key; });

    Json schema;
    if (within.empty()) {
      schema = value_schema(itself);
    } else if (within[0]->key.starts_with(key + "[]")) {
      schema = list_schema(SectionSchema(key + "[].", within, definitions_), itself);
    } else {
      schema = definitions_.refer_to(key, any_of_forms(SectionSchema(key + ".", within, definitions_).forms()));
    }

    if (!itself.empty())
      schema["description"] = fmt::format("{} Default: {}.", itself[0]->doc, itself[0]->default_text);
    return schema;
  }

  /// One item alone is a list of one.
  [[nodiscard]] Json list_schema(const SectionSchema& item, const Declarations& list) const {
    const Json one = definitions_.refer_to(item.prefix_ + "item", any_of_forms(item.forms_as_item()));
    std::vector<Json> forms{one, {{"type", "array"}, {"items", one}}};
    if (!list.empty() && list[0]->default_text == "auto") forms.push_back({{"const", "auto"}});
    return any_of_forms(forms);
  }

  /// The kinds that the section's `name` can choose.
  [[nodiscard]] std::vector<std::string> kinds() const {
    if (!by_entry_.contains("name")) return {};

    std::set<std::string> names;
    for (const Declaration* option : by_entry_.at("name"))
      names.insert(option->rule.choices.begin(), option->rule.choices.end());
    return {names.begin(), names.end()};
  }

  [[nodiscard]] SectionSchema of_kind(const std::string& kind) const {
    return {prefix_, options_given({prefix_ + "name", kind}, options_), definitions_};
  }

  /// The entries of a section whose kind is known, so that its `name` has nothing left to decide.
  [[nodiscard]] Json entries_alone() const {
    Json schema = {{"properties", Json::object()}, {"additionalProperties", false}};
    for (const auto& [name, options] : by_entry_) {
      if (name != "name") schema["properties"][name] = entry_schema(name, options);
    }
    return schema;
  }

  /// What each kind forbids or narrows among the section's entries. Kinds with the same rules are listed together.
  [[nodiscard]] std::map<Json, std::vector<std::string>> kinds_by_rules() const {
    std::map<Json, std::vector<std::string>> kinds_with;
    for (const std::string& kind : kinds()) {
      const SectionSchema chosen = of_kind(kind);
      Json rules = Json::object();
      for (const auto& [name, options] : by_entry_) {
        if (!chosen.by_entry_.contains(name)) {
          rules[name] = false;
          continue;
        }

        const Declarations& own = chosen.by_entry_.at(name);
        const bool is_one_value = own.size() == 1 && own[0]->key == prefix_ + name;
        if (is_one_value && value_schema(own) != value_schema(options)) rules[name] = value_schema(own);
      }
      if (!rules.empty()) kinds_with[rules].push_back(kind);
    }
    return kinds_with;
  }

  std::string prefix_;
  Declarations options_;
  Definitions& definitions_;
  std::map<std::string, Declarations> by_entry_;
};

}  // namespace

Json options_as_schema(const std::vector<Declaration>& options) {
  Declarations all;
  std::set<std::string> tasks;
  for (const Declaration& option : options) {
    all.push_back(&option);
    tasks.insert(task_of(option));
  }
  tasks.erase("");

  Json root = {{"$schema", "https://json-schema.org/draft/2020-12/schema"}, {"title", "lockstep config"}};
  Definitions definitions;
  const auto schema_of = [&](const Declarations& some) {
    return SectionSchema(/*prefix=*/"", some, definitions).as_object();
  };
  const auto names_one_of = [](const std::set<std::string>& names) -> Json {
    return {{"properties", {{"task", {{"enum", names}}}}}, {"required", Json::array({"task"})}};
  };

  if (tasks.empty()) {
    root.update(schema_of(all));
  } else {
    // A config that does not name one of the tasks may have the keys of any.
    root["type"] = "object";
    root["allOf"].push_back({{"if", names_one_of(tasks)}, {"else", schema_of(all)}});
  }
  for (const std::string& task : tasks)
    root["allOf"].push_back({{"if", names_one_of({task})}, {"then", schema_of(options_given({"task", task}, all))}});

  root["$defs"] = definitions.all();
  return root;
}

}  // namespace lockstep
