// `--ranks N`: starts and watches local processes.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "distributed/ending.h"
#include "distributed/placement.h"

namespace lockstep {

/// Names an inherited socket, already bound, that rank 0 serves the rendezvous store on.
inline constexpr const char* kStoreSocketVariable = "LOCKSTEP_STORE_SOCKET";

/// Opens that socket on loopback and names it in the environment. Binding here leaves no moment at which another job
/// could take the port.
int bind_store_socket();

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
