// The launcher behind `--ranks N`. It starts one process per rank on this machine, and watches them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "distributed/ending.h"
#include "distributed/placement.h"

namespace lockstep {

struct Launch {
  int64_t ranks;           ///< How many processes to start on this machine.
  int64_t restarts = 0;    ///< How often to start all ranks again after a crash.
  std::optional<Pod> pod;  ///< Set if these ranks are only one Kubeflow pod's share of a job.
};

/// Runs this program with `arguments` once per rank, passes stop signals on, and returns the root cause of any failure.
/// No rank outlives this process.
Ending launch_ranks(const Launch& launch, const std::vector<std::string>& arguments);

/// Whether `launch_ranks` started this process.
bool has_launcher();

/// Hands a failure to the launcher, which reports one for the whole job. Returns false if this process has no launcher.
bool tell_launcher(const Ending& ending);

/// Leaves a failure where torchrun looks for it, if this process is one of torchrun's.
void tell_torchrun(const Ending& ending);

}  // namespace lockstep
