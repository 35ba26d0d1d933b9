#include "train/evaluation.h"

#include "core/signals.h"
#include "formats/safetensors.h"

namespace lockstep {
namespace {

/// This rank's rows, by the number of their batch.
std::optional<std::map<int64_t, TensorMap>> evaluate_share(Job& job, const BatchPlan& plan, const SampleIds& ids,
                                                           bool predictions) {
  Loader loader(*job.dataset, job.device, job.workers, [&, round = 0]() mutable -> std::optional<Pick> {
    const auto number = plan.number_in(round++);
    if (!number) return std::nullopt;
    const auto first = ids.begin() + *number * plan.micro_batch_size;
    return Pick{{first, first + plan.size_of(*number)}};
  });
  const at::NoGradGuard no_grad;
  std::map<int64_t, TensorMap> rows;
  for (int64_t round = 0; const auto number = plan.number_in(round); ++round) {
    if (stop_requested()) return std::nullopt;
    const TensorMap batch = job.model.conform(job.dataset->prepare(loader.next()));
    const Autocast autocast(job.model.precision(), job.device.get().type());
    rows[*number] = job.task->evaluate(batch, predictions);
  }
  return rows;
}

}  // namespace

std::optional<TensorMap> evaluate(Job& job, Group& group, const SampleIds& ids, bool predictions) {
  const BatchPlan plan{std::ssize(ids), std::min(job.config.eval.batch_size, std::ssize(ids)), group.rank(),
                       group.size()};
  job.task->model().eval();
  const auto mine = evaluate_share(job, plan, ids, predictions);
  job.task->model().train();

  return gather_rows(group, mine);
}

std::optional<TensorMap> gather_rows(Group& group, const std::optional<std::map<int64_t, TensorMap>>& mine) {
  TensorMap own, by_batch;
  for (const auto& [number, rows] : mine.value_or(std::map<int64_t, TensorMap>{})) {
    for (const auto& [name, tensor] : rows)
      own[fmt::format("{:012}/{}", number, name)] = tensor;  // This sorts in order.
  }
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
