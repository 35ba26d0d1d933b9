#include "cli/command.h"
#include "core/console.h"
#include "core/text.h"

namespace lockstep::cli {

void add_check(CLI::App& app, Invocation& invocation) {
  const auto request = std::make_shared<TrainRequest>();
  const auto timed = std::make_shared<std::optional<int64_t>>();
  CLI::App* command =
      invocation.add_command(app, "check", "Read the config and all data, and train nothing", false,
                             [request, timed, &invocation](Context context) {
                               context.placement.ranks = context.placement.local_ranks =
                                   context.placement.core_sharers = invocation.ranks.value_or(1);
                               const Json found = check_run(context, *request, *timed);
                               invocation.report(context, found, [&] {
                                 say("ready to train, with {}", counted(std::ssize(found.at("warnings")), "warning"));
                               });
                               return kDone;
                             });
  add_config_arguments(*command, *request);
  command->add_option("--ranks", invocation.ranks, "Check the split of the batch for this many ranks")
      ->check(CLI::Range(1, kLargestCount));
  command->add_option("--time-loader", *timed, "Load this many micro-batches, and say how fast that went")
      ->check(CLI::Range(1, kLargestCount));
}

}  // namespace lockstep::cli
