// The arguments and output of `lockstep crossval`.
#include "cli/command.h"
#include "commands/fold_results.h"
#include "core/console.h"
#include "core/text.h"
#include "report/score_tables.h"

namespace lockstep::cli {
namespace {

void print_cross_validation(const Json& summary) {
  const std::string folder = summary.at("folder");
  if (summary.at("status") == "stopped") {
    say("stopped in fold {} ({}) and saved in {}; the same command continues", to_text(summary.at("fold")),
        text_of(summary.at("stopped_by")), folder);
    return;
  }

  say("\nAll {} together, each predicted by the model that never saw it:", counted(summary.at("samples"), "sample"));
  print_scores(summary);

  say("\nOver the {} folds:", summary.at("folds").size());
  for (const std::string& line : table_in_words(spread_table(summary))) say("{}", line);

  say("\nwrote   {}, with the scores and the out-of-fold predictions", (fs::path(folder) / kFoldResults).string());
  say("result  {} {}", text_of(summary.at("metric")), result_in_words(summary));
}

}  // namespace

void add_crossval(CLI::App& app, Invocation& invocation) {
  const auto request = std::make_shared<CrossValidationRequest>();
  const auto run = [request, &invocation](const Context& context) {
    prepare_to_train(request->train);
    const Json summary = cross_validate(context, *request);
    invocation.report(context, summary, [&] { print_cross_validation(summary); });
    return summary.at("status") == "stopped" ? kStopped : kDone;
  };
  CLI::App* command =
      invocation.add_command(app, "crossval", "Run k-fold cross-validation, or resume it", /*with_ranks=*/true, run);

  add_config_arguments(*command, request->train);
  command->add_option("--folds", request->folds, "The number of folds; data.folds by default, or else 5");
  command->add_option("--out", request->train.out, "The folder of the folds; runs/<config name>-crossval by default")
      ->type_name("DIR");
  add_training_flags(*command, request->train, invocation);
  add_bootstrap_flags(*command, request->bootstrap);
}

}  // namespace lockstep::cli
