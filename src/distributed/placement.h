// Reads this process's rank, and where to meet the others, from the environment variables that launchers set. It knows
// torchrun, horovodrun, srun, Kubeflow, and the mpirun of Open MPI, MPICH and Intel MPI.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace lockstep {

inline constexpr const char* kLoopback = "127.0.0.1";

/// This process's place in its job.
struct Placement {
  int64_t rank = 0;
  int64_t ranks = 1;  ///< PyTorch calls this the world size.
  int64_t local_rank = 0;
  int64_t local_ranks = 1;             ///< How many of the ranks are on this machine.
  bool launched = false;               ///< Whether `--ranks` or another launcher started this process.
  int64_t core_sharers = local_ranks;  ///< How many ranks may run on this one's cores. `Group` counts them.
  bool local_ranks_are_known = true;   ///< If this is false, `meet` finds out whether all ranks are on this machine.

  static Placement from_environment();

  [[nodiscard]] bool on_one_machine() const { return local_ranks == ranks; }
};

/// In this variable `--ranks` gives its processes a name for their job, which is new after each restart.
inline constexpr const char* kJobVariable = "LOCKSTEP_JOB";

/// Returns a name that the ranks of one job on this machine share, and that those of another job do not.
std::string local_job_name();

/// Where the ranks of a job on several machines find each other.
struct MeetingPoint {
  std::string host;
  int port;
  bool served_by_launcher;  ///< Whether the launcher hosts the TCP store. Otherwise rank 0 does.

  static MeetingPoint from_environment();
};

/// One of Kubeflow's pods, each of which starts its own ranks.
struct Pod {
  int64_t number;                ///< This pod's place among them, from 0.
  int64_t pods;                  ///< How many pods the job has.
  std::optional<int64_t> ranks;  ///< How many ranks each pod starts. If it is empty, there is one per GPU.
  std::string first_host;
  std::string port;

  /// Returns nothing outside Kubeflow, and in a rank that a pod has started.
  static std::optional<Pod> from_environment();
};

/// In this variable `--ranks` gives its processes a token that stays the same across restarts.
inline constexpr const char* kLaunchVariable = "LOCKSTEP_LAUNCH";

/// Tells an automatic restart from a new launch. A mark stays the same when `--restarts`, torchrun or Slurm starts a
/// job again, and differs when a person does.
struct LaunchMarks {
  std::vector<std::string> to_leave;     ///< These are stored in the run that this launch begins.
  std::vector<std::string> to_look_for;  ///< A run that has one of these was begun by this job.

  static LaunchMarks from_environment();
};

/// Returns sixteen random hexadecimal digits.
std::string fresh_token();

/// Reads an environment variable as a whole number. Returns nothing if it is not set, and throws on any other text.
std::optional<int64_t> number_variable(const std::string& name);

}  // namespace lockstep
