// The arguments and output of `lockstep sweep`.
#include "sweep/sweep.h"

#include "cli/command.h"
#include "core/console.h"
#include "core/signals.h"

namespace lockstep::cli {
namespace {

void print_sweep_summary(const Json& summary) {
  const fs::path folder = text_of(summary.at("sweep"));
  if (summary.at("status") == "stopped") say("stopped; the same command continues");

  const Json& best = summary.at("best");
  if (best.is_null()) return;

  const double deviation = best.at("deviation");
  say("best    val {} {:#.4g} at {}{}, in {}", text_of(summary.at("metric")), best.at("value").get<double>(),
      summary.at("judged_at") == "last" ? "each fold's last evaluation" : "the best evaluation",
      std::isnan(deviation) ? "" : fmt::format(" with a deviation of {:.2g}", deviation), text_of(best.at("run")));
  for (const auto& [key, value] : best.at("values").items()) say("        {}={}", key, text_of(value));

  if (!best.at("test").is_null()) {
    say("result  test {} {:#.4g}", text_of(summary.at("metric")), best.at("test").get<double>());
  } else if (summary.at("judged_at") == "best" || summary.at("settings") > 1) {
    say("note    that score was picked from many on the same samples, so new data will score lower");
  }
  say("see     {} and {}", (folder / "report.html").string(), (folder / "best.yaml").string());
}

ExitCode run_sweep_command(const Invocation& invocation, const Context& context, const sweep::Request& request) {
  if (request.train.supervised) stop_at_end_of_input();

  const Json summary = sweep::run_sweep(context, request);
  const bool stopped = summary.at("status") == "stopped";
  if (!stopped && !request.only_trial && summary.at("best").is_null()) {
    throw Error("no trial gave a result; the causes are in {}/trials.csv", text_of(summary.at("sweep")));
  }

  invocation.report(context, summary, [&] { print_sweep_summary(summary); });
  return stopped ? kStopped : kDone;
}

}  // namespace

void add_sweep(CLI::App& app, Invocation& invocation) {
  const auto request = std::make_shared<sweep::Request>();
  const auto run = [request, &invocation](const Context& context) {
    return run_sweep_command(invocation, context, *request);
  };
  CLI::App* command = invocation.add_command(app, "sweep", "Search for the best settings, or continue the search",
                                             /*with_ranks=*/false, run);

  add_config_arguments(*command, request->train);
  command->add_option("--out", request->train.out, "The sweep's folder; sweeps/<config name> by default")
      ->type_name("DIR");
  command->add_option("--engine", request->engine, "Run the trials on this machine, or on Ray Tune")
      ->check(CLI::IsMember({"local", "ray"}));
  command->add_flag("--supervised", request->train.supervised, "Save and stop when standard input ends");
  command->add_flag("--retry-failed", request->retry_failed, "Run the trials that were invalid or crashed again");
  command->add_option("--trial", request->only_trial, "Run only the trial with this number, as in a job array")
      ->check(CLI::Range(0, INT_MAX));
}

}  // namespace lockstep::cli
