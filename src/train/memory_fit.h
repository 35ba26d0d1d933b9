#pragma once

#include "train/job.h"

namespace lockstep {

/// Lowers the job's micro-batch until a pass runs on every rank, with room left for the rest of the step. The batch is
/// cut evenly, into as few micro-batches as will do. No weight or statistic changes.
void fit_micro_batch(Job& job, Group& group);

}  // namespace lockstep
