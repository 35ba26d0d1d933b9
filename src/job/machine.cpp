#include "job/machine.h"

#include "core/console.h"
#include "core/text.h"
#include "core/threads.h"
#include "kernels/cpu/choice.h"
#include "kernels/cpu/workers.h"

namespace lockstep {
namespace {

constexpr int64_t kMostDefaultWorkers = 16;

int64_t cores_each(int64_t sharers) { return std::max<int64_t>(1, usable_cores() / sharers); }

/// Threads that far outnumber the cores spend their time waiting for each other. A stored run keeps its number, since
/// its bits depend on it.
void refuse_too_many_threads(const TrainConfig& train) {
  const int64_t most = std::max<int64_t>(64, 2 * usable_cores());
  const Value asked = train.scope()["threads"].given();
  if (parse_number<int64_t>(asked.text) > most && asked.origin.place != "the stored config")
    train.threads.refuse(
        fmt::format("this machine has {}, and takes at most {} threads", counted(usable_cores(), "core"), most));
}

void settle_precision(TrainConfig& train, const Device& device) {
  const char* mixed = device.has_fast_bf16() ? "bf16" : "fp16";
  train.precision.settle(device.is_cuda() ? mixed : "fp32");
  if (device.is_cuda() && !device.has_fast_bf16() && *train.precision == "bf16")
    warn("{} has no bfloat16 arithmetic, so this will be slow; train.precision=fp16 suits it", device.name());
}

void settle_determinism(TrainConfig& train, const Device& device) {
  const bool is_compressed = train.compression != "none";
  if (train.deterministic.settle(!device.is_cuda() || !is_compressed) && is_compressed)
    train.scope()["compression"].refuse("the deterministic sum is never compressed; set train.deterministic=false");
}

/// The bits of LibTorch's CPU operators depend on their thread count. In a deterministic run that count therefore
/// follows the micro-batches, and not the ranks.
void settle_threads(TrainConfig& train, const Device& device, const Placement& placement) {
  const int64_t micro_batch_size = first_micro_batch_size(train, placement);
  const int64_t micro_batches = (train.batch_size + micro_batch_size - 1) / micro_batch_size;
  const int64_t sharers = *train.deterministic && !train.sync_norm ? micro_batches : placement.core_sharers;
  train.threads.settle(device.is_cuda() ? 1 : cores_each(sharers));
}

/// The bits of our own kernels do not depend on their threads. They take all of this rank's cores, unless the user has
/// set a number.
void set_up_cpu_kernels(const TrainConfig& train, const Device& device, const Placement& placement) {
  const bool own_kernels = train.cpu_kernels && !device.is_cuda() && *train.precision != "fp64";
  cpu::use_instruction_set(own_kernels ? cpu::instruction_sets().data() : nullptr);

  const Value asked = train.scope()["threads"].given();
  const bool user_has_set_threads = asked.kind != Value::Kind::kNull && asked.text != "auto";
  cpu::use_workers(own_kernels && !user_has_set_threads ? cores_each(placement.core_sharers) : *train.threads);
}

int64_t count_loader_threads(const DataConfig& data, const Placement& placement) {
  const int64_t wanted = data.workers.value_or(std::min(kMostDefaultWorkers, cores_each(placement.core_sharers)));
  return std::min(wanted, std::max(kMostDefaultWorkers, 2 * usable_cores()));
}

/// The data may take a quarter of the memory.
MemoryBudget memory_for_data(const Device& device, const Placement& placement) {
  const int64_t on_host = describe_cpu().memory_bytes / 4 / placement.local_ranks;
  return {.device = device.is_cuda() ? device.memory_bytes() / 4 : on_host, .host = on_host};
}

}  // namespace

MachineShare settle_machine(RunConfig& config, const Device& device, const Placement& placement) {
  TrainConfig& train = config.train;
  refuse_too_many_threads(train);
  settle_precision(train, device);
  settle_determinism(train, device);
  settle_threads(train, device, placement);

  device.configure(*train.threads, *train.deterministic);
  set_up_cpu_kernels(train, device, placement);
  return {.workers = count_loader_threads(config.data, placement), .budget = memory_for_data(device, placement)};
}

int64_t first_micro_batch_size(const TrainConfig& train, const Placement& placement) {
  if (train.micro_batch_size) return *train.micro_batch_size;
  const int64_t sharers = train.sync_norm ? 1 : placement.ranks;
  return (train.batch_size + sharers - 1) / sharers;
}

}  // namespace lockstep
