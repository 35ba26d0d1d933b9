#include "train/evaluation.h"

#include "core/signals.h"
#include "formats/safetensors.h"

namespace lockstep {
namespace {

/// This rank's rows, each under "<batch number>/<name>", which sorts in batch order.
std::optional<TensorMap> evaluate_share(Job& job, const BatchPlan& plan, const SampleIds& ids, bool predictions) {
  Loader loader(*job.dataset, job.device, job.workers, [&, round = 0]() mutable -> std::optional<Pick> {
    const auto number = plan.number_in(round++);
    if (!number) return std::nullopt;
    const auto first = ids.begin() + *number * plan.micro_batch_size;
    return Pick{{first, first + plan.size_of(*number)}};
  });
  const at::NoGradGuard no_grad;
  TensorMap rows;
  for (int64_t round = 0; const auto number = plan.number_in(round); ++round) {
    if (stop_requested()) return std::nullopt;
    const TensorMap batch = job.model.conform(job.dataset->prepare(loader.next()));
    const Autocast autocast(job.model.precision(), job.device.get().type());
    for (const auto& [name, tensor] : job.task->evaluate(batch, predictions))
      rows[fmt::format("{:012}/{}", *number, name)] = tensor;
  }
  return snapshot(rows);
}

}  // namespace

std::optional<TensorMap> evaluate(Job& job, Group& group, const SampleIds& ids, bool predictions) {
  const BatchPlan plan{std::ssize(ids), std::min(job.config.eval.batch_size, std::ssize(ids)), group.rank(),
                       group.size()};
  job.task->model().eval();
  const auto mine = evaluate_share(job, plan, ids, predictions);
  job.task->model().train();

  TensorMap by_batch;
  for (const std::string& bytes : group.gather_bytes(mine ? encode_safetensors({*mine}) : "")) {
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
