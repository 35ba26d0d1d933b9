// `lockstep try-program`, which `save_model` and `fit` call. It is not for users, and the help leaves it out.
#include "cli/command.h"
#include "program/trial.h"

namespace lockstep::cli {

void add_try_program(CLI::App& app, Invocation& invocation) {
  const auto folder = std::make_shared<std::string>();
  const auto run = [folder, &invocation](const Context& context) {
    invocation.json = true;
    invocation.report(context, program::run_trial(*folder), /*in_words=*/{});
    return kDone;
  };
  CLI::App* command = invocation.add_command(app, "try-program", "Run an exported program on test cases", /*with_ranks=*/false, run);

  command->group("");
  command->add_option("folder", *folder)->required();
}

}  // namespace lockstep::cli
