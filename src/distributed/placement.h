// What launchers say in the environment: torchrun, horovodrun, mpirun, srun and Kubeflow.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace lockstep {

inline constexpr const char* kLoopback = "127.0.0.1";

/// This process's place in its job.
struct Placement {
  int64_t rank = 0, ranks = 1, local_rank = 0, local_ranks = 1;
  bool launched = false;               ///< By `--ranks` or by a launcher.
  int64_t core_sharers = local_ranks;  ///< The ranks that may run on this one's cores; `Group` counts them.

  static Placement from_environment();

  [[nodiscard]] bool on_one_machine() const { return local_ranks == ranks; }
};

/// Where the ranks of a launched job find each other.
struct MeetingPoint {
  std::string host;
  int port;
  bool served_by_launcher;  ///< Otherwise rank 0 serves.

  static MeetingPoint from_environment(const Placement& placement);
};

/// One of Kubeflow's pods, each of which starts its own ranks.
struct Pod {
  int64_t number, pods;
  std::optional<int64_t> ranks;  ///< Empty for one a GPU.
  std::string first_host, port;

  /// Empty outside Kubeflow, and in a rank that a pod has started.
  static std::optional<Pod> from_environment();
};

inline constexpr const char* kLaunchVariable = "LOCKSTEP_LAUNCH";

/// What stays the same when `--restarts`, torchrun or Slurm starts a job again, and differs when a person does.
struct LaunchMarks {
  std::vector<std::string> to_leave;     ///< In the run that this launch begins.
  std::vector<std::string> to_look_for;  ///< A run that has one of these is this job's own.

  static LaunchMarks from_environment();
};

/// Sixteen random digits.
std::string fresh_token();

/// Empty if the variable is not set. Refuses anything but a whole number.
std::optional<int64_t> number_variable(const std::string& name);

}  // namespace lockstep
