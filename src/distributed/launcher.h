// `--ranks N`: starts and watches local processes.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace lockstep {

inline constexpr const char* kLoopback = "127.0.0.1";

/// Names an inherited socket, already bound, that rank 0 serves the rendezvous store on.
inline constexpr const char* kStoreSocketVariable = "LOCKSTEP_STORE_SOCKET";

/// Opens that socket on loopback and names it in the environment. Binding here leaves no moment at which another job
/// could take the port, and keeps the store off the other interfaces.
int bind_store_socket();

/// How a process or a job ended.
struct Ending {
  int code = 0;
  std::string error;
  bool is_consequence = false;  ///< Of another rank's failure.
};

/// Runs this program with `arguments` once a rank, passes stop signals on, and returns the first cause of any failure.
/// No rank outlives this process.
Ending launch_ranks(int64_t ranks, const std::vector<std::string>& arguments);

/// Hands a failure to the launcher, which reports one for the whole job. False if this process has no launcher.
bool tell_launcher(const Ending& ending);

}  // namespace lockstep
