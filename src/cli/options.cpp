// `lockstep options`: the reference of all keys, as text, as a page of the manual, or as a JSON Schema.
#include <iostream>

#include "cli/command.h"
#include "core/config/reference.h"
#include "core/config/schema.h"
#include "core/text.h"
#include "job/run_config.h"
#include "sweep/config.h"

namespace lockstep::cli {
namespace {

std::vector<Declaration> all_options(const TaskKinds& tasks) {
  const Scope root = Scope::describe();
  const RunConfig run(root, tasks);
  const sweep::SweepConfig sweep(root["sweep"]);
  return root.ledger().declarations;
}

/// The options of the task called `wanted`, or those whose keys are `wanted` or lie under it. All if it is empty.
std::vector<Declaration> options_under(const std::string& wanted, const TaskKinds& tasks) {
  std::vector<Declaration> chosen;
  std::vector<std::string> known = names_of(tasks);
  for (const Declaration& option : all_options(tasks)) {
    const bool lies_under =
        option.key == wanted || option.key.starts_with(wanted + ".") || option.key.starts_with(wanted + "[");
    if (wanted.empty() || lies_under || task_of(option) == wanted) chosen.push_back(option);

    const std::string section = split_words(option.key, ".[")[0];
    if (std::ranges::count(known, section) == 0) known.push_back(section);
  }

  if (chosen.empty()) throw InputError("there is no section '{}'; {}", wanted, suggest(wanted, known));
  return chosen;
}

}  // namespace

void add_options(CLI::App& app, Invocation& invocation) {
  struct Request {
    std::string section;
    bool schema = false, markdown = false;
  };
  const auto request = std::make_shared<Request>();

  CLI::App* command = app.add_subcommand("options", "List every config key with its type, default and meaning");
  command->add_option("section", request->section, "Only this section or key, or only the keys of this task")
      ->type_name("SECTION");
  command->add_flag("--schema,--json", request->schema, "Print a JSON Schema, for editors");
  command->add_flag("--markdown", request->markdown, "Print them as a page of the manual")->excludes("--schema");

  command->callback([request, &invocation] {
    invocation.action = [request](const Context& context) {
      const auto options = options_under(request->section, context.tasks);
      if (request->schema) {
        std::cout << to_text(options_as_schema(options), /*indent=*/2) << '\n';
      } else {
        std::cout << (request->markdown ? options_as_markdown(options) : options_as_text(options));
      }
      return kDone;
    };
  });
}

}  // namespace lockstep::cli
