#include "run/evaluation.h"

#include "core/signals.h"
#include "device/out_of_memory.h"
#include "formats/safetensors.h"

namespace lockstep {
namespace {

TensorMap evaluate_batch(const Job& job, const Scorer& scorer, const TensorMap& loaded, RowsFor purpose) {
  while (true) {
    try {
      const TensorMap batch = job.model.conform(job.dataset->prepare(loaded));
      const Autocast autocast(job.model.precision(), job.device.get().type());
      return scorer.evaluate(job.task.model, batch, purpose);
    } catch (const std::exception& error) {
      if (!is_out_of_gpu_memory(error) || !job.make_room()) throw;
    }
  }
}

/// This rank's rows, by the number of their batch.
std::optional<std::map<int64_t, TensorMap>> evaluate_share(const Job& job, const Scorer& scorer, const Group& group,
                                                           const SampleIds& ids, RowsFor purpose) {
  const int64_t count = std::ssize(ids);
  const int64_t size = std::min(job.eval_batch_size, count);
  Loader loader(*job.dataset, job.device, job.workers, [&, next = group.rank()]() mutable -> std::optional<Pick> {
    const int64_t first = size * next;
    next += group.size();
    if (first >= count) return std::nullopt;
    return Pick{{ids.begin() + first, ids.begin() + std::min(first + size, count)}};
  });

  const at::NoGradGuard no_grad;
  std::map<int64_t, TensorMap> rows;
  for (int64_t number = group.rank(); number * size < count; number += group.size()) {
    if (stop_requested()) return std::nullopt;
    rows[number] = evaluate_batch(job, scorer, loader.next(), purpose);
  }
  return rows;
}

}  // namespace

std::optional<TensorMap> evaluate(const Job& job, const Scorer& scorer, Group& group, const SampleIds& ids,
                                  RowsFor purpose) {
  job.task.model.module->eval();
  const auto mine = evaluate_share(job, scorer, group, ids, purpose);
  job.task.model.module->train();

  return gather_rows(group, mine);
}

std::optional<TensorMap> gather_rows(Group& group, const std::optional<std::map<int64_t, TensorMap>>& mine) {
  TensorMap own;
  for (const auto& [number, rows] : mine.value_or(std::map<int64_t, TensorMap>{})) {
    for (const auto& [name, tensor] : rows)
      own[fmt::format("{:012}/{}", number, name)] = tensor;  // This sorts in order.
  }

  TensorMap by_batch;
  for (const std::string& bytes : group.gather_bytes(mine ? encode_safetensors({snapshot(own)}) : "")) {
    if (bytes.empty()) return std::nullopt;
    by_batch.merge(decode_safetensors(bytes).tensors);
  }

  std::map<std::string, std::vector<Tensor>> pieces;
  for (const auto& [key, tensor] : by_batch) pieces[key.substr(key.find('/') + 1)].push_back(tensor);
  TensorMap rows;
  for (const auto& [name, tensors] : pieces) rows[name] = at::cat(tensors);
  return rows;
}

}  // namespace lockstep
