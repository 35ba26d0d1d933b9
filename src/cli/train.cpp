// The arguments and output of `lockstep train`.
#include "cli/command.h"
#include "core/console.h"
#include "core/text.h"
#include "report/score_tables.h"

namespace lockstep::cli {
namespace {

/// The scores of the test split, or else those of the validation split.
void print_final_scores(const Json& summary) {
  const bool is_tested = !summary.at("test").is_null();
  const Json metrics = summary.value(is_tested ? "test" : "val", Json());
  if (metrics.is_null()) return;

  say("scores  of the best weights on the {}", is_tested ? "test split" : "validation split, which also chose them");
  for (const std::string& line : Scores{metrics}.in_words()) {
    if (!line.empty()) say("        {}", line);
  }
}

void print_run_summary(const Json& summary) {
  const std::string folder = summary.at("run");
  const int64_t step = summary.at("step");
  if (summary.at("status") == "stopped") {
    say("stopped at step {} ({}) and saved in {}; the same command continues", step,
        summary.at("stopped_by").get<std::string>(), folder);
    return;
  }

  print_final_scores(summary);
  say("done    {} in {}{}", counted(step, "step"), format_seconds(summary.at("seconds")),
      summary.at("stopped_early") ? ", stopped early by " + summary.at("stopped_by").get<std::string>() : "");

  const std::string weights = fs::path(folder) / "best.safetensors";
  const Json& best = summary.at("best");
  if (best.is_null()) {
    say("best    {}: the last weights", weights);
    return;
  }

  const std::string metric = best.at("metric");
  say("best    {}: val {} {:#.4g} at step {}{}", weights, metric, best.at("value").get<double>(),
      to_text(best.at("step")), summary.at("tuned").is_null() ? "" : ", before tuning");

  if (summary.at("test").contains(metric)) {
    say("result  test {} {:#.4g}", metric, number_or_nan(summary["test"][metric]));
  } else if (summary.contains("last")) {
    say("result  val {} {:#.4g} at the last step. The best score was picked from all, so it is too hopeful", metric,
        number_or_nan(summary["last"].at("value")));
  }
}

ExitCode run_train(const Invocation& invocation, const Context& context, const TrainRequest& request) {
  prepare_to_train(request);
  const Json summary = train_run(context, request);
  invocation.report(context, summary, [&] { print_run_summary(summary); });
  return summary.at("status") == "stopped" ? kStopped : kDone;
}

}  // namespace

void add_train(CLI::App& app, Invocation& invocation) {
  const auto request = std::make_shared<TrainRequest>();
  const auto run = [request, &invocation](const Context& context) { return run_train(invocation, context, *request); };
  CLI::App* command =
      invocation.add_command(app, "train", "Train a model, or resume its run", /*with_ranks=*/true, run);

  add_config_arguments(*command, *request);
  command->add_option("--out", request->out, "The run folder; runs/<config name> by default")->type_name("RUN");
  command->add_option("--from", request->from, "Continue this checkpoint in a new folder, with changed settings")
      ->type_name("CHECKPOINT");
  add_training_flags(*command, *request, invocation);
  command->add_flag("--profile", request->profile,
                    "Trace a few steps to profile.json, and print the costliest operations");
  command->add_flag("--requeue", request->requeue,
                    "Under Slurm, queue the job again after SIGUSR1 or at its time limit");
}

}  // namespace lockstep::cli
