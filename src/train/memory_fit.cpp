#include "train/memory_fit.h"

#include <torch/csrc/autograd/autograd.h>

namespace lockstep {
namespace {

/// What a run holds beside one pass: sums of gradients, the optimizer's state, the average, and some slack.
Tensor reserve_for_the_step(const Job& job) {
  constexpr int64_t kSumsAndCopies = 5, kSlackShare = 20;
  const int64_t copies = kSumsAndCopies + std::ssize(job.config.optimizer->state_names());
  const auto weights = static_cast<int64_t>(job.model.flat().nbytes());
  return at::empty(copies * weights + job.device.memory_bytes() / kSlackShare,
                   at::device(job.device.get()).dtype(at::kByte));
}

Tensor trial_loss(const Job& job, int64_t variant) {
  Pick pick = job.stream().take(0, job.plan.size_of(0, variant));
  pick.variant = variant;
  const TensorMap batch = job.model.conform(job.dataset->prepare(job.device.upload(job.dataset->load(pick))));
  const Autocast autocast(job.model.precision(), job.device.get().type());
  return job.task->loss(batch, job.model.counters().new_ones(std::max<int64_t>(1, job.task->count_size()))).sum();
}

bool pass_fits(const Job& job) try {
  const Tensor reserve = reserve_for_the_step(job);
  // A new shape first runs uncaptured, beside the memory that the graphs of the earlier shapes keep.
  const bool several_shapes = job.plan.variants() > 1 || job.plan.smallest() < job.plan.size_of(0, 0);
  const Tensor graphs = job.config.train.capture && several_shapes ? trial_loss(job, 0) : Tensor();
  std::vector<Tensor> parameters(job.model.trained().size());
  std::ranges::copy(job.model.trained() | std::views::values, parameters.begin());
  for (int64_t variant = 0; variant < job.plan.variants(); ++variant)
    torch::autograd::grad({trial_loss(job, variant)}, parameters, {}, {}, false, /*allow_unused=*/true);
  return true;
} catch (const c10::OutOfMemoryError&) {
  return false;
}

}  // namespace

void fit_micro_batch(Job& job, Group& group) {
  const Tensor buffers = job.model.buffers().clone();
  const int64_t whole = *job.config.train.micro_batch_size;
  for (int64_t cuts = 1, size = whole; size > 1;) {
    if (!group.any(!pass_fits(job))) break;
    while ((whole + cuts - 1) / cuts >= size) ++cuts;
    size = (whole + cuts - 1) / cuts;
    job.set_micro_batch(size);
  }
  job.model.buffers().copy_(buffers);
}

}  // namespace lockstep
