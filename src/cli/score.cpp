// The arguments and output of `lockstep score`.
#include <iostream>

#include "cli/command.h"
#include "core/console.h"
#include "core/text.h"
#include "report/figures.h"

namespace lockstep::cli {

void add_score(CLI::App& app, Invocation& invocation) {
  const auto request = std::make_shared<ScoreRequest>();
  const auto run = [request, &invocation](const Context& context) {
    const Json result = score_files(context, *request);
    invocation.report(context, result, [&] {
      say("{} on {}", request->predictions.string(), counted(result.at("samples"), "sample"));
      std::cout << format_figures(result.at("metrics")) << '\n';
    });
    return kDone;
  };
  CLI::App* command =
      invocation.add_command(app, "score", "Score a file of predictions against the truth", /*with_ranks=*/false, run);

  command->add_option("task", request->task, "The task, as in a config")->required()->type_name("TASK");
  command->add_option("truth", request->truth, "Labelled data")->required()->type_name("TRUTH");
  command->add_option("predictions", request->predictions, "As `predict` writes them")
      ->required()
      ->type_name("PREDICTIONS");
  command->add_option("overrides", request->overrides, "The task's keys under `data`")->type_name("KEY=VALUE");
}

}  // namespace lockstep::cli
