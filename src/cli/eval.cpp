// The arguments and output of `lockstep eval`.
#include <unistd.h>

#include <iostream>

#include "cli/command.h"
#include "core/console.h"
#include "core/text.h"
#include "data/split_names.h"
#include "report/figures.h"

namespace lockstep::cli {
namespace {

void print_evaluation(const Json& result, const InferenceRequest& request) {
  say("{}{} on {}{}", result.contains("models") ? "the ensemble " : "", result.at("model").get<std::string>(),
      counted(result.at("samples"), "sample"),
      result.contains("split") ? " of the " + result.at("split").get<std::string>() + " split" : "");

  // A script reads this line, and a person has the tables.
  if (::isatty(STDOUT_FILENO) == 0) std::cout << format_figures(result.at("metrics")) << '\n' << std::flush;
  print_scores(result);

  if (const int64_t used = result.at("used_for_choosing"); used > 0) {
    say("note    the weights and any thresholds were chosen on {} of these samples, so new data will score lower",
        used);
  }
  if (request.out) say("wrote {} and {}", text_of(result.at("predictions")), text_of(result.at("scores")));
}

}  // namespace

void add_eval(CLI::App& app, Invocation& invocation) {
  const auto request = std::make_shared<InferenceRequest>();
  const auto run = [request, &invocation](const Context& context) {
    const Json result = evaluate_model(context, *request);
    invocation.report(context, result, [&] { print_evaluation(result, *request); });
    return kDone;
  };
  CLI::App* command = invocation.add_command(app, "eval", "Score a model on labelled data", /*with_ranks=*/true, run);

  add_model_arguments(*command, *request);
  command->add_option("overrides", request->overrides, "Changes to the model's config")->type_name("KEY=VALUE");

  const auto take_split = [request](const std::string& name) { request->split = split_named(name); };
  CLI::Option* split = command->add_option_function<std::string>(
      "--split", take_split, "A split of the model's own data; test by default, or val if there is none");
  split->check(CLI::IsMember({"train", "val", "test"}));

  const auto take_data = [request](const fs::path& path) { request->inputs = {path}; };
  command->add_option_function<fs::path>("--data", take_data, "Score every sample here instead")
      ->excludes(split)
      ->type_name("PATH");

  command->add_option("--out", request->out, "Write the predictions and scores.csv into this folder")->type_name("DIR");
  add_bootstrap_flags(*command, request->bootstrap);
}

}  // namespace lockstep::cli
