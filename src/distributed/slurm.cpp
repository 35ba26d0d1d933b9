#include "distributed/slurm.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <ctime>

#include "core/console.h"
#include "core/error.h"
#include "core/signals.h"
#include "core/text.h"
#include "distributed/placement.h"

namespace lockstep::slurm {

std::string first_host(std::string_view list) {
  std::string host;
  bool in_brackets = false;
  bool in_first_number = false;
  for (const char letter : list) {
    if (letter == ',' && !in_brackets) break;

    if (letter == '[') {
      in_brackets = true;
      in_first_number = true;
    } else if (letter == ']') {
      in_brackets = false;
    } else if (in_brackets && (letter == ',' || letter == '-')) {
      in_first_number = false;
    } else if (!in_brackets || in_first_number) {
      host += letter;
    }
  }
  return host;
}

int64_t tasks_on_node(std::string_view counts, int64_t node) {
  for (const std::string& item : split_words(counts, ",")) {
    // An item is "TASKS", or "TASKS(xNODES)" for several nodes in a row.
    const std::vector<std::string> parts = split_words(item, "(x)");
    if (parts.empty()) break;

    const auto tasks = parse_number<int32_t>(parts[0]);
    const auto nodes = parse_number<int32_t>(parts.size() > 1 ? parts[1] : "1");
    if (!tasks || !nodes) break;

    if (node < *nodes) return *tasks;
    node -= *nodes;
  }
  throw InputError("SLURM_STEP_TASKS_PER_NODE is '{}', which has no count for this node", counts);
}

void prepare_to_requeue() {
  constexpr double kSecondsToSave = 120;
  if (!number_variable("SLURM_JOB_ID")) throw InputError("--requeue is for Slurm jobs, and SLURM_JOB_ID is not set");

  catch_stop_signals();  // Even a signal that comes before step 1 must lead to a requeue.

  // Stop two minutes before the time limit. A short job stops after nine tenths of its time instead.
  if (const auto end = number_variable("SLURM_JOB_END_TIME")) {
    const double left = std::difftime(*end, std::time(nullptr));
    stop_after(std::max(left - kSecondsToSave, 0.9 * left - 1));
  }
}

void requeue() {
  const auto array = number_variable("SLURM_ARRAY_JOB_ID");
  const auto task = number_variable("SLURM_ARRAY_TASK_ID");
  const std::string job =
      array && task ? fmt::format("{}_{}", *array, *task) : fmt::to_string(number_variable("SLURM_JOB_ID").value_or(0));
  say("asking Slurm to requeue job {}", job);

  std::array<std::string, 3> words{"scontrol", "requeue", job};
  const std::array<char*, 4> arguments{words[0].data(), words[1].data(), words[2].data(), nullptr};
  pid_t child = 0;
  int status = -1;
  const int error = ::posix_spawnp(&child, arguments[0], nullptr, nullptr, arguments.data(), environ);
  if (error == 0) ::waitpid(child, &status, 0);

  if (status > 0 && WIFSIGNALED(status)) return;  // Slurm has begun to end the job.
  if (status != 0) warn("`scontrol requeue {}` failed; the run is saved, so submit the job again", job);
}

}  // namespace lockstep::slurm
