// The arguments and output of `lockstep check`.
#include "cli/command.h"
#include "core/console.h"
#include "core/text.h"

namespace lockstep::cli {
namespace {

ExitCode run_check(const Invocation& invocation, Context context, const TrainRequest& request,
                   const CheckOptions& options) {
  // No ranks are started. This one process checks as if it were the first of that many on this machine.
  const int64_t ranks = invocation.ranks.value_or(1);
  context.placement.ranks = ranks;
  context.placement.local_ranks = ranks;
  context.placement.core_sharers = ranks;

  const Json found = check_run(context, request, options);
  invocation.report(context, found,
                    [&] { say("ready to train, with {}", counted(std::ssize(found.at("warnings")), "warning")); });
  return kDone;
}

}  // namespace

void add_check(CLI::App& app, Invocation& invocation) {
  const auto request = std::make_shared<TrainRequest>();
  const auto options = std::make_shared<CheckOptions>();
  const auto run = [request, options, &invocation](const Context& context) {
    return run_check(invocation, context, *request, *options);
  };
  CLI::App* command = invocation.add_command(app, "check", "Read the config and all data, and train nothing",
                                             /*with_ranks=*/false, run);

  add_config_arguments(*command, *request);
  command->add_option("--ranks", invocation.ranks, "Check the split of the batch for this many ranks")
      ->check(CLI::Range(1, kLargestCount));
  command->add_flag("--quick", options->quick, "Look for no duplicates, and do not estimate the time and memory");
  command
      ->add_option("--time-loader", options->timed_batches, "Load this many micro-batches, and say how fast that went")
      ->check(CLI::Range(1, kLargestCount));
}

}  // namespace lockstep::cli
