#include "core/config/reference.h"

#include <fmt/ranges.h>

#include "core/text.h"

namespace lockstep {
namespace {

Json section_schema() {
  return {{"type", {"object", "string"}}, {"properties", Json::object()}, {"additionalProperties", false}};
}

/// The schema of the entry at a dotted key, made along with the sections above it.
Json& schema_at(Json& root, const std::string& key) {
  Json* schema = &root;
  for (std::string name : split_words(key, ".")) {
    if (!schema->contains("properties")) schema->update(section_schema());
    const bool in_list = name.ends_with("[]");
    if (in_list) name.resize(name.size() - 2);
    schema = &(*schema)["properties"][name];
    if (!in_list) continue;
    schema = &(*schema)["items"];
    if (schema->is_null()) *schema = section_schema();
    (*schema)["additionalProperties"] = {{"type", {"object", "null"}}};  // The form `name: {options}`.
  }
  return *schema;
}

std::string in_words(const Declaration& option) {
  std::string kind = option.type;
  if (!option.rule.text.empty())
    kind = option.rule.choices.empty() ? fmt::format("{}, {}", kind, option.rule.text) : option.rule.text;
  return kind + (option.on_resume == OnResume::kRefuse ? "." : ". May change on resume.");
}

}  // namespace

std::string options_as_text(const std::vector<Declaration>& options) {
  std::string text;
  for (const Declaration& option : options) {
    const std::string only = option.only_for.empty() ? "" : fmt::format("  [{}]", fmt::join(option.only_for, ", "));
    text += fmt::format("{} = {}{}\n    {}\n    Takes {}\n", option.key, option.fallback, only, option.doc,
                        in_words(option));
  }
  return text;
}

std::string options_as_markdown(const std::vector<Declaration>& options) {
  std::map<std::string, std::string> rows;
  for (const Declaration& option : options) {
    const std::string only = option.only_for.empty() ? "" : fmt::format("For {}. ", fmt::join(option.only_for, ", "));
    rows[option.key.find_first_of(".[") == std::string::npos && option.key != "augment"
             ? ""
             : split_words(option.key, ".[")[0]] +=
        fmt::format("| `{}` | `{}` | {}{} | {} |\n", option.key, option.fallback, only, option.doc, in_words(option));
  }
  std::string text = "# Options\n\nThis page is the output of `lockstep options --markdown`.\n";
  for (const auto& [section, table] : rows) {
    text += fmt::format("{}\n| Key | Default | Meaning | Takes |\n|---|---|---|---|\n{}",
                        section.empty() ? "" : fmt::format("\n## {}\n", section), table);
  }
  return text;
}

Json options_as_schema(const std::vector<Declaration>& options) {
  Json root = {{"$schema", "https://json-schema.org/draft/2020-12/schema"}, {"title", "lockstep config"}};
  for (const Declaration& option : options) {
    Json form = option.schema;
    if (form.contains("anyOf") && option.rule.schema.contains("enum")) {  // One choice, or a list of them.
      form["anyOf"] = Json::array({option.rule.schema, {{"type", "array"}, {"items", option.rule.schema}}});
    } else {
      form.update(option.rule.schema);
    }
    Json& schema = schema_at(root, option.key);
    if (schema.is_null()) {
      schema = {{"description", fmt::format("{} Default: {}.", option.doc, option.fallback)},
                {"anyOf", Json::array({{{"type", "null"}}})}};
    }
    schema["anyOf"].push_back(form);
    if (option.fallback == "auto") schema["anyOf"].push_back({{"const", "auto"}});
  }
  root["type"] = "object";
  return root;
}

}  // namespace lockstep
