// What launchers say in the environment: torchrun, horovodrun, the mpirun of Open MPI, MPICH and Intel MPI, srun and
// Kubeflow.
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
  bool local_ranks_are_known = true;   ///< If not, `meet` finds out whether they are all on this machine.

  static Placement from_environment();

  [[nodiscard]] bool on_one_machine() const { return local_ranks == ranks; }
};

/// Names the job to the ranks that `--ranks` starts.
inline constexpr const char* kJobVariable = "LOCKSTEP_JOB";

/// What the ranks of one job on this machine have in common, and those of another job do not.
std::string local_job_name();

/// Where the ranks of a job on several machines find each other.
struct MeetingPoint {
  std::string host;
  int port;
  bool served_by_launcher;  ///< Otherwise rank 0 serves.

  static MeetingPoint from_environment();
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
