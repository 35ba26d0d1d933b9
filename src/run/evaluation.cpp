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
                                                           const std::vector<SampleIds>& batches, RowsFor purpose) {
  Loader loader(*job.dataset, job.device, job.workers, [&, next = group.rank()]() mutable -> std::optional<Pick> {
    if (next >= std::ssize(batches)) return std::nullopt;
    return Pick{batches[std::exchange(next, next + group.size())]};
  });

  const at::NoGradGuard no_grad;
  std::map<int64_t, TensorMap> rows;
  for (int64_t number = group.rank(); number < std::ssize(batches); number += group.size()) {
    if (stop_requested()) return std::nullopt;
    rows[number] = evaluate_batch(job, scorer, loader.next(), purpose);
  }
  return rows;
}

}  // namespace

std::vector<SampleIds> cut_into_batches(const Job& job, const SampleIds& ids) {
  std::vector<SampleIds> batches;
  for (int64_t first = 0; first < std::ssize(ids); first += job.eval_batch_size)
    batches.emplace_back(ids.begin() + first, ids.begin() + std::min(first + job.eval_batch_size, std::ssize(ids)));
  return batches;
}

std::optional<TensorMap> evaluate(const Job& job, const Scorer& scorer, Group& group, const SampleIds& ids,
                                  RowsFor purpose) {
  return evaluate_batches(job, scorer, group, cut_into_batches(job, ids), purpose);
}

std::optional<TensorMap> evaluate_batches(const Job& job, const Scorer& scorer, Group& group,
                                          const std::vector<SampleIds>& batches, RowsFor purpose) {
  job.task.model.module->eval();
  const auto mine = evaluate_share(job, scorer, group, batches, purpose);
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
