// The options that depend on the machine and the number of ranks, such as the precision and the threads.
#pragma once

#include "distributed/placement.h"
#include "job/run_config.h"

namespace lockstep {

/// What this rank may use of its machine.
struct MachineShare {
  int64_t workers;  ///< Threads that read and decode the data.
  MemoryBudget budget;
};

/// Settles those options, and sets the process up for them.
MachineShare settle_machine(RunConfig& config, const Device& device, const Placement& placement);

/// `train.micro_batch_size` if it is set, and otherwise the largest that makes sense: the batch over the ranks.
int64_t first_micro_batch_size(const TrainConfig& train, const Placement& placement);

}  // namespace lockstep
