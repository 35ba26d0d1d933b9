// The options of a config's `sweep` section.
#pragma once

#include "core/config/section.h"

namespace lockstep::sweep {

struct SweepConfig : Section {
  explicit SweepConfig(const Scope& scope) : Section(scope) {
    space.declare({.type = "a distribution for each key",
                   .schema = {{"type", "object"}},
                   .default_text = "required",
                   .doc = "The keys to vary, as in 'optimizer.lr: {loguniform: [1e-4, 1]}'. Only `lockstep sweep` "
                          "reads this section."});
  }

  Scope space = scope()["space"];
  std::optional<int64_t> trials = optional<int64_t>(
      "trials", within(1, 1e6), "Draws for each combination of the grids: by default 8, or 1 if nothing is drawn.",
      OnResume::kAllow);
  std::string sampler = option<std::string>("sampler", "random", one_of({"random", "tpe"}),
                                            "Draw at random, or let Optuna's TPE learn from the trials so far.");
  int64_t seed = option<int64_t>("seed", 0, {}, "Decides the draws.");

  std::string pruner =
      option<std::string>("pruner", "none", one_of({"none", "asha"}), "How poor trials are stopped early.");
  int64_t grace = option<int64_t>("grace", 1, within(1, 1e6), "ASHA: the evaluations that every trial gets.");
  double reduction = option("reduction", 4.0, within(1.1, 100), "ASHA: one trial in this many passes each rung.");

  std::optional<int64_t> parallel =
      optional<int64_t>("parallel", within(1, 4096), "Trials at once; by default as many as fit.", OnResume::kAllow);
  int64_t ranks = option<int64_t>("ranks", 1, within(1, 4096), "Ranks in a trial.", OnResume::kAllow);
  std::optional<double> gpus =
      optional<double>("gpus", within(0, 1),
                       "GPUs for each rank: 1 if there are any. With a share, trials of one rank take turns on a GPU.",
                       OnResume::kAllow);
  std::optional<int64_t> threads =
      optional<int64_t>("threads", within(1, 1024), "Cores for each rank; by default an even share.", OnResume::kAllow);

  int64_t retries =
      option<int64_t>("retries", 0, within(0, 100), "How often a trial that crashes is resumed.", OnResume::kAllow);
  Span time_limit = option("time_limit", Span{}, time_or_never(),
                           "Stop the trials and exit this long after each launch.", OnResume::kAllow);
};

}  // namespace lockstep::sweep
