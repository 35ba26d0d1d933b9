// Finds, before step 1, the sizes of the batches that fit a GPU.
#pragma once

#include "job/job.h"

namespace lockstep {

/// Tries the largest batches that the run can meet, with room left for the rest of the step and for its graphs.
///
/// If the job's micro-batch is open, it is lowered until it fits on every rank: the batch is cut evenly, into as few
/// parts as will do. Then the batch of an evaluation is halved until that fits too. No weight or statistic changes.
void fit_batches(Job& job, Group& group, const MakeRecorder& make_recorder);

}  // namespace lockstep
