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

std::string variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value == nullptr ? "" : value;
}

bool is_loopback(const std::string& host) { return host == "localhost" || host == "::1" || host.starts_with("127."); }

struct LauncherVariables {
  const char *rank, *ranks, *local_rank, *local_ranks;
};

/// In this order, because each of the others can run inside Slurm.
constexpr std::array<LauncherVariables, 5> kLaunchers{{
    {"RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"},
    {"HOROVOD_RANK", "HOROVOD_SIZE", "HOROVOD_LOCAL_RANK", "HOROVOD_LOCAL_SIZE"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"},
    {"PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", ""},  // sbatch alone does not set the second.
}};

/// Empty if the launcher does not say.
std::optional<int64_t> ranks_on_this_machine(const LauncherVariables& names, int64_t ranks) {
  if (&names == &kLaunchers.back())
    return slurm::tasks_on_node(variable("SLURM_STEP_TASKS_PER_NODE"), number_variable("SLURM_NODEID").value_or(0));
  if (const auto said = number_variable(names.local_ranks)) return said;
  return is_loopback(variable("MASTER_ADDR")) ? std::optional(ranks) : std::nullopt;
}

/// The same in all ranks of a job, and unlikely to be the same in two jobs. It lies below the ports that Linux deals
/// out.
int port_of_this_job() {
  constexpr int kFirstPort = 15000, kPorts = 15000;
  std::string job;
  for (const char* name : {"SLURM_JOB_ID", "PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "HOROVOD_GLOO_RENDEZVOUS_PORT"})
    job += variable(name);
  if (job.empty()) throw InputError("the launcher has not named a port for the ranks to meet at; set MASTER_PORT");
  // Under mpirun, the ranks on other nodes are in a step that the first node's are not in.
  if (variable("OMPI_COMM_WORLD_RANK").empty() && variable("MPI_LOCALNRANKS").empty())
    job += "." + variable("SLURM_STEP_ID");
  return kFirstPort + static_cast<int>(hash_bytes(job) % kPorts);
}

int port_to_meet_at() {
  const auto port = number_variable("MASTER_PORT");
  if (port == 0 || port > UINT16_MAX) throw InputError("MASTER_PORT must be from 1 to 65535");
  return port ? static_cast<int>(*port) : port_of_this_job();
}

}  // namespace

std::optional<int64_t> number_variable(const std::string& name) {
  const std::string text = variable(name);
  const auto number = parse_number<int64_t>(text);
  if (!text.empty() && number.value_or(-1) < 0)
    throw InputError("the variable {} should be a whole number, but is '{}'", name, text);
  return number;
}

Placement Placement::from_environment() {
  if (Pod::from_environment()) return {};  // Its RANK, if it has one, counts pods.
  for (const LauncherVariables& names : kLaunchers) {
    const auto rank = number_variable(names.rank), ranks = number_variable(names.ranks);
    if (!rank || !ranks) continue;
    // srun sets the variables of PMI too, and its own say more.
    const bool of_srun = names.rank == std::string_view("PMI_RANK") && variable(names.local_ranks).empty() &&
                         number_variable("SLURM_STEP_NUM_TASKS") == ranks;
    if (of_srun) continue;
    if (*rank >= *ranks) throw InputError("{} is {}, but must be below {}, {}", names.rank, *rank, names.ranks, *ranks);
    if (*ranks == 1 && &names != kLaunchers.data()) return {};  // One task may start its own ranks.
    const auto counted_here = ranks_on_this_machine(names, *ranks);
    const int64_t here = std::clamp<int64_t>(counted_here.value_or(1), 1, *ranks);
    return {*rank,
            *ranks,
            number_variable(names.local_rank).value_or(*rank % here),
            here,
            true,
            here,
            counted_here.has_value()};
  }
  return {};
}

std::string local_job_name() {
  if (!variable(kJobVariable).empty()) return variable(kJobVariable);
  if (variable("PMI_RANK").empty() || !variable("MASTER_PORT").empty() || !variable("SLURM_JOB_ID").empty())
    return std::to_string(port_to_meet_at());

  // MPICH names no job, but one process starts all its ranks on a machine, and holds the other end of their socket.
  ucred starter{.pid = ::getppid()};
  socklen_t size = sizeof starter;
  ::getsockopt(static_cast<int>(number_variable("PMI_FD").value_or(-1)), SOL_SOCKET, SO_PEERCRED, &starter, &size);
  return fmt::format("process-{}", starter.pid);
}

MeetingPoint MeetingPoint::from_environment() {
  const bool served = variable("TORCHELASTIC_USE_AGENT_STORE") == "True";
  std::string host = variable("MASTER_ADDR");
  if (host.empty() && variable("OMPI_COMM_WORLD_RANK").empty() && variable("HOROVOD_RANK").empty() &&
      variable("MPI_LOCALNRANKS").empty())
    host = slurm::first_host(variable("SLURM_STEP_NODELIST"));
  if (host.empty()) {
    throw InputError(
        "the ranks are on several machines, so set MASTER_ADDR to that of rank 0; mpirun passes it with -x "
        "MASTER_ADDR");
  }
  return {host, port_to_meet_at(), served};
}

std::optional<Pod> Pod::from_environment() {
  if (variable("PET_NNODES").empty() || !variable("LOCAL_RANK").empty()) return std::nullopt;
  const auto either = [](const std::string& name) {
    return variable(variable("PET_" + name).empty() ? name : "PET_" + name);
  };
  Pod pod{number_variable("PET_NODE_RANK").value_or(number_variable("RANK").value_or(0)),
          number_variable("PET_NNODES").value_or(1), parse_number<int64_t>(variable("PET_NPROC_PER_NODE")),
          either("MASTER_ADDR"), either("MASTER_PORT")};
  if (pod.number >= pod.pods) throw InputError("PET_NODE_RANK must be below PET_NNODES");
  if (pod.ranks.value_or(1) < 1) throw InputError("PET_NPROC_PER_NODE must be at least 1, or auto");
  return pod;
}

LaunchMarks LaunchMarks::from_environment() {
  LaunchMarks marks;
  // torchrun's restart count leaves out changes of membership, but each agent has a temporary folder of its own.
  const std::string errors = variable("TORCHELASTIC_ERROR_FILE");
  for (const std::string& mark : {variable(kLaunchVariable), errors.substr(0, errors.rfind("/attempt_"))}) {
    if (!mark.empty()) marks.to_leave.push_back(to_hex(hash_bytes(mark)));
  }
  marks.to_look_for = marks.to_leave;
  if (const std::string job = variable("SLURM_JOB_ID"); !job.empty()) {
    marks.to_leave.push_back("slurm " + job);
    if (number_variable("SLURM_RESTART_COUNT") > 0) marks.to_look_for.push_back(marks.to_leave.back());
  }
  return marks;
}

std::string fresh_token() {
  std::random_device noise;
  return fmt::format("{:08x}{:08x}", noise(), noise());
}

}  // namespace lockstep
