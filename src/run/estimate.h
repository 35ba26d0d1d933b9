// Estimates how long a run will take and how much memory it will need, by trying some steps.
#pragma once

#include "job/job.h"

namespace lockstep {

/// Prints the estimate and returns it. To make the job and to place its data has taken `opening_seconds`, and at
/// most `opening_bytes`. The job is of no use for training afterwards, since its weights and batch sizes have changed.
///
/// With several ranks, this tries the first one's share, and leaves out the time that they spend on their sums.
Json estimate_run(Job& job, double opening_seconds, int64_t opening_bytes);

/// The most memory that this process has held so far.
int64_t peak_host_bytes();

}  // namespace lockstep
