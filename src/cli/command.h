// What the subcommands share. Each has a file of its own in this folder, which only parses arguments and prints
// results. The work is done in the layers below.
#pragma once

#include <CLI/App.hpp>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "commands/commands.h"
#include "core/error.h"
#include "distributed/watchdog.h"

namespace lockstep::cli {

/// The upper limit of each flag that counts something.
inline constexpr int kLargestCount = 1'000'000;

/// The flags that several commands have, and the action of the command that was chosen.
struct Invocation {
  using Action = std::function<ExitCode(const Context&)>;

  std::optional<int64_t> ranks;
  int64_t restarts = 0;
  double timeout = watchdog::kDefaultTimeout;
  std::string device = "auto";
  bool json = false;

  bool takes_ranks = false;        ///< Whether the chosen command can run on several ranks.
  bool tests_collectives = false;  ///< Whether it needs a process group even on a single GPU.
  Action action;

  /// Adds a subcommand with --device and --json. `with_ranks` adds --ranks and --timeout. If the user chooses this
  /// subcommand, `run` becomes the `action`.
  CLI::App* add_command(CLI::App& app, const char* name, const char* about, bool with_ranks, Action run);

  /// Prints `result` as JSON under --json, and otherwise calls `in_words` to print it. Only rank 0 prints.
  void report(const Context& context, const Json& result, const std::function<void()>& in_words) const;
};

/// Sorts positional arguments into paths and KEY=VALUE overrides. A path that exists is a path, whatever its name.
void sort_arguments(const std::vector<std::string>& arguments, std::vector<fs::path>& paths,
                    std::vector<std::string>& overrides);

/// Adds [CONFIG] [KEY=VALUE ...].
void add_config_arguments(CLI::App& command, TrainRequest& request);

/// Adds the flags that `train` and `crossval` share.
void add_training_flags(CLI::App& command, TrainRequest& request, Invocation& invocation);

/// Acts on those flags, before any work is done.
void prepare_to_train(const TrainRequest& request);

/// Adds --resamples and --confidence.
void add_bootstrap_flags(CLI::App& command, BootstrapOptions& options);

/// Prints the tables of a result's "metrics" and "intervals".
void print_scores(const Json& result);

/// Adds MODEL, --weights and --overwrite.
void add_model_arguments(CLI::App& command, InferenceRequest& request);

// Each of these adds one subcommand and its flags.
void add_train(CLI::App& app, Invocation& invocation);
void add_crossval(CLI::App& app, Invocation& invocation);
void add_check(CLI::App& app, Invocation& invocation);
void add_eval(CLI::App& app, Invocation& invocation);
void add_predict(CLI::App& app, Invocation& invocation);
void add_score(CLI::App& app, Invocation& invocation);
void add_sweep(CLI::App& app, Invocation& invocation);
void add_report(CLI::App& app, Invocation& invocation);
void add_export(CLI::App& app, Invocation& invocation);
void add_convert(CLI::App& app, Invocation& invocation);
void add_doctor(CLI::App& app, Invocation& invocation);
void add_options(CLI::App& app, Invocation& invocation);

/// Adds the commands that only the Python package calls.
void add_commands_for_python(CLI::App& app, Invocation& invocation);

}  // namespace lockstep::cli
