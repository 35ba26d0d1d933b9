#include <iostream>

#include "cli/command.h"
#include "core/config/reference.h"
#include "core/text.h"
#include "job/run_config.h"
#include "sweep/config.h"

namespace lockstep::cli {
namespace {

/// The options whose keys are `section` or lie under it; all if it is empty.
std::vector<Declaration> options_under(const std::string& section, const TaskKinds& tasks) {
  const Scope root = RunConfig(Scope::describe(), tasks).scope();
  std::vector<Declaration> options = sweep::SweepConfig(root["sweep"]).scope().ledger().declarations;
  std::vector<std::string> known;
  for (const Declaration& option : options) {
    const std::string top = split_words(option.key, ".[")[0];
    if (std::ranges::count(known, top) == 0) known.push_back(top);
  }
  std::erase_if(options, [&](const Declaration& option) {
    return !section.empty() && option.key != section && !option.key.starts_with(section + ".") &&
           !option.key.starts_with(section + "[");
  });
  if (options.empty()) throw InputError("there is no section '{}'; {}", section, suggest(section, known));
  return options;
}

}  // namespace

void add_options(CLI::App& app, Invocation& invocation) {
  struct Request {
    std::string section;
    bool schema = false, markdown = false;
  };
  const auto request = std::make_shared<Request>();
  CLI::App* command = app.add_subcommand("options", "List every config key with its type, default and meaning");
  command->add_option("section", request->section, "Only this section or key")->type_name("SECTION");
  command->add_flag("--schema,--json", request->schema, "Print a JSON Schema, for editors");
  command->add_flag("--markdown", request->markdown, "Print them as a page of the manual")->excludes("--schema");
  command->callback([request, &invocation] {
    invocation.action = [request](const Context& context) {
      const auto options = options_under(request->section, context.tasks);
      const auto in_words = request->markdown ? options_as_markdown : options_as_text;
      std::cout << (request->schema ? to_text(options_as_schema(options), 2) + "\n" : in_words(options));
      return kDone;
    };
  });
}

}  // namespace lockstep::cli
