#include "cli/command.h"

#include <iostream>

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

void add_model_arguments(CLI::App& command, InferenceRequest& request) {
  command.add_option("model", request.model, "A run folder, a checkpoint or a weights file")
      ->required()
      ->type_name("MODEL");
  command
      .add_option("--weights", request.weights, "Which of a run's weights; best by default, and last in a checkpoint")
      ->check(CLI::IsMember({"best", "last", "ema", "average", "ema-average"}));
  command.add_flag("--overwrite", request.overwrite, "Replace the results that lockstep wrote there for another input");
}

}  // namespace lockstep::cli
