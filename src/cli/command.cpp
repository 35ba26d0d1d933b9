#include "cli/command.h"

#include <iostream>

#include "commands/intervals.h"
#include "core/console.h"
#include "core/signals.h"
#include "core/text.h"

namespace lockstep::cli {

CLI::App* Invocation::add_command(CLI::App& app, const char* name, const char* about, bool with_ranks, Action run) {
  constexpr int kMostLocalRanks = 256;
  CLI::App* command = app.add_subcommand(name, about);

  if (with_ranks) {
    command->add_option("--ranks", ranks, "Processes to start; by default one for each visible GPU, else 1")
        ->check(CLI::Range(1, kMostLocalRanks));
    command->add_option("--timeout", timeout, "Seconds that a rank may be silent before the job ends")
        ->capture_default_str()
        ->check(CLI::Range(1.0, 1e5));
  }
  command->add_option("--device", device, "Where to compute")->check(CLI::IsMember({"auto", "cpu", "cuda"}));
  command->add_flag("--json", json, "Print the result as one JSON object");

  command->callback([this, with_ranks, run = std::move(run)] {
    takes_ranks = with_ranks;
    action = run;
  });
  return command;
}

void Invocation::report(const Context& context, const Json& result, const std::function<void()>& in_words) const {
  if (context.placement.rank != 0) return;

  if (json) {
    std::cout << to_text(result) << '\n';
  } else {
    in_words();
  }
}

void sort_arguments(const std::vector<std::string>& arguments, std::vector<fs::path>& paths,
                    std::vector<std::string>& overrides) {
  for (const std::string& argument : arguments) {
    const bool has_key = argument.find('=') < argument.find('/');
    std::error_code too_long;  // An override may be longer than any path, which must not throw.
    if (has_key && !fs::exists(argument, too_long)) {
      overrides.push_back(argument);
    } else {
      paths.emplace_back(argument);
    }
  }
}

void add_config_arguments(CLI::App& command, TrainRequest& request) {
  const auto take = [&request](const std::vector<std::string>& arguments) {
    std::vector<fs::path> paths;
    sort_arguments(arguments, paths, request.overrides);

    if (paths.size() > 1 || (!paths.empty() && paths[0] != arguments[0])) {
      throw InputError(
          "command line: '{}' is not KEY=VALUE. The config file comes first, and a value with a space needs "
          "quotes, as in train.duration='5 epochs'",
          paths.back().string());
    }
    if (!paths.empty()) request.config = paths[0];
  };

  command
      .add_option_function<std::vector<std::string>>("config", take,
                                                     "A YAML or TOML file, then any KEY=VALUE overrides")
      ->type_name("[CONFIG] [KEY=VALUE]");
}

void add_training_flags(CLI::App& command, TrainRequest& request, Invocation& invocation) {
  command.add_flag("--overwrite", request.overwrite, "Replace the run that is in the folder");
  command.add_option("--restarts", invocation.restarts, "Resume this often after a crash")
      ->check(CLI::Range(0, kLargestCount));
  command.add_flag("--supervised", request.supervised,
                   "Save and stop when standard input ends, as the trials of a sweep do");
  command.add_flag("--wait", request.wait, "Wait up to three minutes for another lockstep to leave the folder");
}

void prepare_to_train(const TrainRequest& request) {
  if (request.overwrite && std::getenv("PET_NNODES") != nullptr) {
    throw InputError(
        "under Kubeflow a pod that restarts would erase the run again; use a new --out in place of --overwrite");
  }
  if (request.supervised) stop_at_end_of_input();
}

void add_bootstrap_flags(CLI::App& command, BootstrapOptions& options) {
  constexpr int kMostResamples = 100'000;
  command.add_option("--resamples", options.resamples, "Resamples of the bootstrap; 0 for no confidence intervals")
      ->capture_default_str()
      ->check(CLI::Range(0, kMostResamples));
  command.add_option("--confidence", options.confidence, "The level of the confidence intervals")
      ->capture_default_str()
      ->check(CLI::Range(0.5, 0.999));
}

void print_scores(const Json& result) {
  for (const std::string& line : scores_in(result).in_words()) say("{}", line);
  if (!result.contains("bootstrap")) return;

  constexpr int64_t kFewGroups = 30;
  const int64_t groups = result.at("bootstrap").at("groups");
  const bool is_grouped = groups < result.at("samples");
  const std::string drawn = counted(groups, is_grouped ? "group" : "sample");
  if (groups < 2) {
    say("\nThere are no intervals, since there is only {} to resample.", drawn);
    return;
  }
  say("\nThe intervals come from {} of the {}.{}", counted(result.at("bootstrap").at("resamples"), "resample"), drawn,
      groups < kFewGroups ? " With so few, they are too narrow." : "");
}

void add_model_arguments(CLI::App& command, InferenceRequest& request) {
  command.add_option("model", request.model, "A run folder, a checkpoint, a weights file, or the folder of a crossval")
      ->required()
      ->type_name("MODEL");
  command
      .add_option("--weights", request.weights, "Which of a run's weights; best by default, and last in a checkpoint")
      ->check(CLI::IsMember({"best", "last", "ema", "average", "ema-average"}));
  command.add_flag("--overwrite", request.overwrite, "Replace the results that lockstep wrote there for another input");
}

}  // namespace lockstep::cli
