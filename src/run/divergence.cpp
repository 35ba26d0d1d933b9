#include "run/divergence.h"

#include <cmath>
#include <numeric>

#include "core/console.h"
#include "core/error.h"
#include "core/text.h"
#include "formats/csv.h"

namespace lockstep {
namespace {

bool is_not_finite(const std::vector<double>& terms) {
  return !std::isfinite(std::accumulate(terms.begin(), terms.end(), 0.0));
}

/// The samples of the micro-batches whose loss is not finite. If only the gradient is not, it could be any of them.
std::vector<std::string> suspect_samples(const Job& job, const StepResult& result, bool loss_failed) {
  SampleStream stream = job.stream();
  const Clock before = result.clock.at(result.clock.step - 1);

  std::vector<std::string> names;
  for (int64_t number = 0; number < std::ssize(result.losses); ++number) {
    if (loss_failed && !is_not_finite(result.losses[number])) continue;
    for (const int64_t id : job.plan.pick(stream, before, number).ids) names.push_back(job.catalog->name(id));
  }
  return names;
}

}  // namespace

void record_skipped_step(const Job& job, const StepResult& result, Progress& progress, RunFolder& folder) {
  const bool loss_failed = std::ranges::any_of(result.losses, is_not_finite);
  // A finite loss whose scaled gradient overflows is only fp16 finding its scale.
  const bool is_finding_scale = !loss_failed && result.loss_scale > 1;
  if (!result.skipped || is_finding_scale) return;

  const std::vector<std::string> names = suspect_samples(job, result, loss_failed);
  std::string rows = progress.skipped_steps == 0 ? csv_row({"step", "sample"}) : "";
  for (const std::string& name : names) rows += csv_row({std::to_string(result.clock.step), name});
  folder.append(kSkippedLog, rows);

  ++progress.skipped_steps;
  say("step {} skipped: its {} is not finite, on {}", result.clock.step, loss_failed ? "loss" : "gradient",
      list_some(names, 4));
}

void refuse_divergence(const Job& job, const Progress& progress, const RunFolder& folder) {
  const int64_t limit = job.config.train.max_skipped_steps;
  if (progress.skipped_steps <= limit) return;
  throw DivergedError(
      "training diverged: by step {}, {} not finite, and train.max_skipped_steps is {}. Their samples are in {}. "
      "Lower optimizer.lr or set train.clip_norm, and start again with --overwrite, or in a new --out with --from a "
      "checkpoint",
      progress.step, counted(progress.skipped_steps, "step was", "steps were"), limit,
      (folder.path() / kSkippedLog).string());
}

}  // namespace lockstep
