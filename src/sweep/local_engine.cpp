// The engine that runs a sweep's trials as processes of this machine, as many at once as its GPUs or cores allow.
#include <span>
#include <thread>

#include "core/child.h"
#include "core/console.h"
#include "core/signals.h"
#include "core/stopwatch.h"
#include "core/text.h"
#include "core/threads.h"
#include "sweep/engines.h"

namespace lockstep::sweep {
namespace {

/// How long a trial gets to save and stop, before it is killed.
constexpr double kSecondsToStop = 120;

/// The room for one trial on this machine.
struct Slot {
  std::string gpus;  ///< The value of CUDA_VISIBLE_DEVICES for its trials. It is empty on the CPU.
  int64_t trial = 0;
  std::unique_ptr<Child> process;     ///< Null while the slot is free.
  std::optional<Stopwatch> stopping;  ///< Runs from the moment when the trial was told to stop.
};

/// Returns the names by which CUDA_VISIBLE_DEVICES selects each of the `count` visible GPUs.
std::vector<std::string> visible_gpu_names(int64_t count) {
  if (const char* visible = std::getenv("CUDA_VISIBLE_DEVICES")) return split_words(visible, ",");

  std::vector<std::string> names(count);
  for (int64_t gpu = 0; gpu < count; ++gpu) names[gpu] = std::to_string(gpu);
  return names;
}

std::vector<Slot> make_cpu_slots(const SweepConfig& config) {
  const int64_t room = std::max<int64_t>(1, usable_cores() / config.ranks / config.threads.value_or(1));
  return std::vector<Slot>(config.parallel.value_or(room));
}

/// Divides the GPUs into groups of one per rank. Each rank takes `share` of its GPU, so a group holds 1 / `share`
/// slots.
std::vector<Slot> make_gpu_slots(const SweepConfig& config, int64_t gpus, double share, int64_t trials) {
  if (share < 1 && config.ranks > 1) config.scope()["gpus"].refuse("the ranks of one trial cannot share a GPU");

  const int64_t groups = gpus / config.ranks;
  const auto slots_per_group = static_cast<int64_t>(1 / share + 1e-9);
  const int64_t room = groups * slots_per_group;
  if (std::min(trials, config.parallel.value_or(1)) > room) {
    throw InputError("{} of {} need more than the {} here; lower sweep.parallel, sweep.ranks or sweep.gpus",
                     counted(config.parallel.value_or(1), "trial"), counted(config.ranks, "rank"),
                     counted(gpus, "GPU"));
  }

  const std::vector<std::string> names = visible_gpu_names(gpus);
  std::vector<Slot> slots(std::min(room, config.parallel.value_or(room)));
  for (int64_t i = 0; i < std::ssize(slots); ++i) {
    const auto group = std::span(names).subspan(i % groups * config.ranks, config.ranks);
    slots[i].gpus = fmt::format("{}", fmt::join(group, ","));
  }
  return slots;
}

std::vector<Slot> make_slots(const SweepConfig& config, const std::string& device, int64_t trials) {
  const int64_t gpus = Device::means_cuda(device) ? cuda::count() : 0;
  const double share = config.gpus.value_or(gpus > 0 || device == "cuda" ? 1 : 0);
  return share == 0 ? make_cpu_slots(config) : make_gpu_slots(config, gpus, share, trials);
}

void start_in(Slot& slot, Assignment assignment, const SweepConfig& config) {
  assignment.words.insert(assignment.words.end(),
                          {"--ranks", std::to_string(config.ranks), "--restarts", std::to_string(config.retries),
                           "--device", slot.gpus.empty() ? "cpu" : "cuda"});

  // A trial is a job of its own, whatever launcher started the sweep.
  const std::map<std::string, std::string> variables{{"CUDA_VISIBLE_DEVICES", slot.gpus},
                                                     {"RANK", ""},
                                                     {"HOROVOD_RANK", ""},
                                                     {"OMPI_COMM_WORLD_RANK", ""},
                                                     {"SLURM_PROCID", ""},
                                                     {"PMI_RANK", ""},
                                                     {"PET_NNODES", ""}};

  slot.trial = assignment.trial;
  slot.process = std::make_unique<Child>(assignment.words, variables, assignment.log);
  slot.stopping.reset();
}

/// Takes in the new scores of a slot's trial, stops the trial if need be, and frees the slot once it has ended.
void poll_trial(Slot& slot, Sweep& sweep) {
  const bool may_go_on = sweep.collect(slot.trial) && !stop_requested();
  if (!may_go_on && !slot.stopping) {
    slot.process->close_input();  // A trial runs with --supervised, so this makes it save and stop.
    slot.stopping.emplace();
  }

  const bool overdue = slot.stopping && slot.stopping->seconds() > kSecondsToStop;
  if (overdue) slot.process->kill();

  // A long result fills the pipe, so it is read before the process is waited for.
  std::optional<std::string> printed = slot.process->receive(/*seconds=*/0);
  const std::optional<int> code = slot.process->wait(printed ? kSecondsToStop : 0);
  if (!code) return;
  if (!printed) printed = slot.process->receive(/*seconds=*/0);

  // When a whole job is told to end, a trial may get the signal before it can handle one.
  const bool interrupted = overdue || (stop_requested() && *code > kSignalExitBase);
  sweep.end(slot.trial, interrupted ? kStopped : *code, printed.value_or(""));
  slot.process.reset();
}

}  // namespace

void run_locally(Sweep& sweep, const std::string& device, const std::function<void()>& show) {
  const SweepConfig& config = sweep.config();
  std::vector<Slot> slots = make_slots(config, device, sweep.left());

  const int64_t busy_ranks = std::min(std::ssize(slots), sweep.left()) * config.ranks;
  const int64_t cores_per_rank = std::max<int64_t>(1, usable_cores() / std::max<int64_t>(1, busy_ranks));
  const int64_t threads = config.threads.value_or(cores_per_rank);
  if (busy_ranks > 0) {
    say("device  {} at once, each on {}", counted(busy_ranks / config.ranks, "trial"),
        slots[0].gpus.empty() ? "the CPU" : counted(config.ranks, "GPU"));
  }

  const auto is_busy = [](const Slot& slot) { return slot.process != nullptr; };
  do {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    for (Slot& slot : slots) {
      if (is_busy(slot)) poll_trial(slot, sweep);
      if (is_busy(slot)) continue;

      if (auto assignment = sweep.next(threads)) start_in(slot, std::move(*assignment), config);
    }
    show();
  } while (std::ranges::any_of(slots, is_busy));
}

}  // namespace lockstep::sweep
