// What the commands share. They only parse and print.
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

/// The most that a flag which counts something may be.
inline constexpr int kLargestCount = 1'000'000;

/// The flags that several commands have, and the action of the one that was chosen.
struct Invocation {
  std::optional<int64_t> ranks;
  int64_t restarts = 0;
  double timeout = watchdog::kUsualTimeout;
  bool takes_ranks = false;
  bool tests_collectives = false;  ///< Then even one GPU gets a process group.
  std::string device = "auto";
  bool json = false;
  std::function<ExitCode(const Context&)> action;

  /// Adds a subcommand with --device, --json and perhaps --ranks.
  CLI::App* add_command(CLI::App& app, const char* name, const char* about, bool with_ranks, decltype(action) run);

  /// With --json, prints `result`; else passes it to `in_words`. Only on the first rank.
  void report(const Context& context, const Json& result, const std::function<void()>& in_words) const;
};

/// Sorts positional arguments into paths and KEY=VALUE overrides. A path that exists is a path, whatever its name.
void sort_arguments(const std::vector<std::string>& arguments, std::vector<fs::path>& paths,
                    std::vector<std::string>& overrides);

/// Adds [CONFIG] [KEY=VALUE ...].
void add_config_arguments(CLI::App& command, TrainRequest& request);

/// Adds MODEL, --weights and --overwrite.
void add_model_arguments(CLI::App& command, InferenceRequest& request);

void add_train(CLI::App& app, Invocation& invocation);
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

}  // namespace lockstep::cli
