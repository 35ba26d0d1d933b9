// What happens after a step that was skipped because it was not finite. Its samples are named, and after too many such
// steps the run has diverged.
#pragma once

#include "step/step.h"
#include "storage/run_folder.h"

namespace lockstep {

/// If this step counts as skipped, adds it to `progress`, and lists its samples in the run's skipped.csv.
void record_skipped_step(const Job& job, const StepResult& result, Progress& progress, RunFolder& folder);

/// Throws DivergedError if more steps were skipped than `train.max_skipped_steps`.
void refuse_divergence(const Job& job, const Progress& progress, const RunFolder& folder);

}  // namespace lockstep
