#include "distributed/placement.h"

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <random>

#include "core/error.h"
#include "core/hash.h"
#include "core/text.h"
#include "distributed/slurm.h"

namespace lockstep {
namespace {

/// Returns the value of an environment variable, or "" if it is not set.
std::string variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value == nullptr ? "" : value;
}

bool is_set(const std::string& name) { return !variable(name).empty(); }

bool is_loopback(const std::string& host) { return host == "localhost" || host == "::1" || host.starts_with("127."); }

enum class Launcher : uint8_t { kTorchrun, kHorovod, kOpenMpi, kPmi, kSlurm };

/// The names of the environment variables in which one launcher tells a process its place.
struct LauncherVariables {
  Launcher launcher;
  const char* rank;
  const char* ranks;
  const char* local_rank;
  const char* local_ranks;
};

/// These are tried in order. Slurm comes last, because each of the others can run inside it. `--ranks` sets torchrun's
/// variables. SLURM_STEP_NUM_TASKS is set by srun, but not by sbatch alone.
constexpr std::array<LauncherVariables, 5> kLaunchers{{
    {Launcher::kTorchrun, "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"},
    {Launcher::kHorovod, "HOROVOD_RANK", "HOROVOD_SIZE", "HOROVOD_LOCAL_RANK", "HOROVOD_LOCAL_SIZE"},
    {Launcher::kOpenMpi, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK",
     "OMPI_COMM_WORLD_LOCAL_SIZE"},
    {Launcher::kPmi, "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"},
    {Launcher::kSlurm, "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", ""},
}};

/// Whether the mpirun of Open MPI, MPICH or Intel MPI started this process.
bool is_under_mpirun() { return is_set("OMPI_COMM_WORLD_RANK") || is_set("MPI_LOCALNRANKS"); }

/// Returns nothing if the launcher does not say how many of the job's ranks are on this machine.
std::optional<int64_t> ranks_on_this_machine(const LauncherVariables& names, int64_t ranks) {
  if (names.launcher == Launcher::kSlurm) {
    const int64_t node = number_variable("SLURM_NODEID").value_or(0);
    return slurm::tasks_on_node(variable("SLURM_STEP_TASKS_PER_NODE"), node);
  }

  if (const auto local_ranks = number_variable(names.local_ranks)) return local_ranks;
  if (is_loopback(variable("MASTER_ADDR"))) return ranks;
  return std::nullopt;
}

Placement placement_under(const LauncherVariables& names, int64_t rank, int64_t ranks) {
  if (rank >= ranks) throw InputError("{} is {}, but must be below {}, {}", names.rank, rank, names.ranks, ranks);

  // The only task of a Slurm, MPI or Horovod job counts as not launched, so that it may start ranks of its own.
  if (ranks == 1 && names.launcher != Launcher::kTorchrun) return {};

  const std::optional<int64_t> reported = ranks_on_this_machine(names, ranks);
  const int64_t local_ranks = std::clamp<int64_t>(reported.value_or(1), 1, ranks);
  return {.rank = rank,
          .ranks = ranks,
          .local_rank = number_variable(names.local_rank).value_or(rank % local_ranks),
          .local_ranks = local_ranks,
          .launched = true,
          .core_sharers = local_ranks,
          .local_ranks_are_known = reported.has_value()};
}

/// Derives a port from the job's identity, so that it is the same in all ranks of a job and unlikely to be the same in
/// two jobs. It lies below Linux's ephemeral ports.
int port_of_this_job() {
  constexpr int kFirstPort = 15000;
  constexpr int kPorts = 15000;

  std::string job;
  for (const char* name :
       {"SLURM_JOB_ID", "PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "HOROVOD_GLOO_RENDEZVOUS_PORT"}) {
    job += variable(name);
  }
  if (job.empty()) throw InputError("the launcher has not named a port for the ranks to meet at; set MASTER_PORT");

  // Under mpirun, the ranks on other nodes are in a Slurm step that the first node's ranks are not in.
  if (!is_under_mpirun()) job += "." + variable("SLURM_STEP_ID");

  return kFirstPort + static_cast<int>(hash_bytes(job) % kPorts);
}

int port_to_meet_at() {
  const auto port = number_variable("MASTER_PORT");
  if (port == 0 || port > UINT16_MAX) throw InputError("MASTER_PORT must be from 1 to 65535");
  return port ? static_cast<int>(*port) : port_of_this_job();
}

/// Kubeflow may give a variable with torchrun's prefix PET_, or without it.
std::string pod_variable(const std::string& name) {
  return is_set("PET_" + name) ? variable("PET_" + name) : variable(name);
}

}  // namespace

std::optional<int64_t> number_variable(const std::string& name) {
  const std::string text = variable(name);
  const auto number = parse_number<int64_t>(text);
  if (!text.empty() && number.value_or(-1) < 0) {
    throw InputError("the variable {} should be a whole number, but is '{}'", name, text);
  }
  return number;
}

Placement Placement::from_environment() {
  if (Pod::from_environment()) return {};  // In a pod, RANK counts pods and not processes.

  for (const LauncherVariables& names : kLaunchers) {
    const auto rank = number_variable(names.rank);
    const auto ranks = number_variable(names.ranks);
    if (!rank || !ranks) continue;

    // srun sets the variables of PMI too, but its own say more.
    const bool is_set_by_srun = names.launcher == Launcher::kPmi && !is_set(names.local_ranks) &&
                                number_variable("SLURM_STEP_NUM_TASKS") == ranks;
    if (is_set_by_srun) continue;

    return placement_under(names, *rank, *ranks);
  }
  return {};
}

std::string local_job_name() {
  if (is_set(kJobVariable)) return variable(kJobVariable);

  const bool is_plain_mpich = is_set("PMI_RANK") && !is_set("MASTER_PORT") && !is_set("SLURM_JOB_ID");
  if (!is_plain_mpich) return std::to_string(port_to_meet_at());

  // MPICH names no job. But one process starts all its ranks on a machine, and holds the other end of their PMI socket.
  const int pmi_socket = static_cast<int>(number_variable("PMI_FD").value_or(-1));
  ucred starter{.pid = ::getppid()};
  socklen_t size = sizeof starter;
  ::getsockopt(pmi_socket, SOL_SOCKET, SO_PEERCRED, &starter, &size);
  return fmt::format("process-{}", starter.pid);
}

MeetingPoint MeetingPoint::from_environment() {
  std::string host = variable("MASTER_ADDR");
  if (host.empty() && !is_under_mpirun() && !is_set("HOROVOD_RANK")) {
    host = slurm::first_host(variable("SLURM_STEP_NODELIST"));
  }
  if (host.empty()) {
    throw InputError(
        "the ranks are on several machines, so set MASTER_ADDR to that of rank 0; mpirun passes it with -x "
        "MASTER_ADDR");
  }

  return {.host = host,
          .port = port_to_meet_at(),
          .served_by_launcher = variable("TORCHELASTIC_USE_AGENT_STORE") == "True"};
}

std::optional<Pod> Pod::from_environment() {
  if (!is_set("PET_NNODES") || is_set("LOCAL_RANK")) return std::nullopt;

  Pod pod{.number = number_variable("PET_NODE_RANK").value_or(number_variable("RANK").value_or(0)),
          .pods = number_variable("PET_NNODES").value_or(1),
          .ranks = parse_number<int64_t>(variable("PET_NPROC_PER_NODE")),
          .first_host = pod_variable("MASTER_ADDR"),
          .port = pod_variable("MASTER_PORT")};

  if (pod.number >= pod.pods) throw InputError("PET_NODE_RANK must be below PET_NNODES");
  if (pod.ranks.value_or(1) < 1) throw InputError("PET_NPROC_PER_NODE must be at least 1, or auto");
  return pod;
}

LaunchMarks LaunchMarks::from_environment() {
  // torchrun's restart count misses changes of membership, but each of its agents keeps one temporary folder
  // throughout.
  const std::string error_file = variable("TORCHELASTIC_ERROR_FILE");
  const std::string agent_folder = error_file.substr(0, error_file.rfind("/attempt_"));

  LaunchMarks marks;
  for (const std::string& mark : {variable(kLaunchVariable), agent_folder}) {
    if (!mark.empty()) marks.to_leave.push_back(to_hex(hash_bytes(mark)));
  }
  marks.to_look_for = marks.to_leave;

  // A person may start lockstep twice within one Slurm job, so its number counts only once the job has been requeued.
  if (is_set("SLURM_JOB_ID")) {
    const std::string mark = "slurm " + variable("SLURM_JOB_ID");
    marks.to_leave.push_back(mark);
    if (number_variable("SLURM_RESTART_COUNT") > 0) marks.to_look_for.push_back(mark);
  }
  return marks;
}

std::string fresh_token() {
  std::random_device noise;
  return fmt::format("{:08x}{:08x}", noise(), noise());
}

}  // namespace lockstep
