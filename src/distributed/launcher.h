// `--ranks N`: starts and watches local processes.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "distributed/ending.h"
#include "distributed/placement.h"

namespace lockstep {

struct Launch {
  int64_t ranks;
  int64_t restarts = 0;    ///< How often to start all ranks again after a crash.
  std::optional<Pod> pod;  ///< If they are only this machine's share of a job.
};

/// Runs this program with `arguments` once a rank, passes stop signals on, and returns the first cause of any failure.
/// No rank outlives this process.
Ending launch_ranks(const Launch& launch, const std::vector<std::string>& arguments);

/// Whether `launch_ranks` started this process.
bool has_launcher();

/// Hands a failure to the launcher, which reports one for the whole job. False if this process has no launcher.
bool tell_launcher(const Ending& ending);

/// Leaves a failure where torchrun looks for it, if this process is one of torchrun's.
void tell_torchrun(const Ending& ending);

}  // namespace lockstep
