// The commands that `save_model` and `fit` call. They are not for users, and the help leaves them out.
#include "cli/command.h"
#include "formats/safetensors.h"
#include "program/trial.h"
#include "tasks/custom/array_blocks.h"

namespace lockstep::cli {
namespace {

using Paths = std::vector<std::string>;

/// Adds a command that takes at least so many words, and prints its result as JSON.
void add_hidden_command(CLI::App& app, Invocation& invocation, const char* name, int count, Json (*act)(const Paths&)) {
  const auto paths = std::make_shared<Paths>();
  const auto run = [paths, act, &invocation](const Context& context) {
    invocation.json = true;
    invocation.report(context, act(*paths), /*in_words=*/{});
    return kDone;
  };

  CLI::App* command = invocation.add_command(app, name, /*about=*/"", /*with_ranks=*/false, run);
  command->group("");
  command->add_option("paths", *paths)->required()->expected(count, kLargestCount);
}

}  // namespace

void add_commands_for_python(CLI::App& app, Invocation& invocation) {
  add_hidden_command(app, invocation, "try-program", 1,
                     [](const Paths& paths) { return program::run_trial(paths[0]); });

  add_hidden_command(app, invocation, "sample-arrays", 2, [](const Paths& paths) {
    write_file(paths[1], encode_safetensors({custom::read_examples(paths[0], {paths.begin() + 2, paths.end()})}));
    return Json{{"examples", paths[1]}};
  });
}

}  // namespace lockstep::cli
