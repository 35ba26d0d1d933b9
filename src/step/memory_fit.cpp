#include "step/memory_fit.h"

#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/autograd.h>

#include "core/console.h"
#include "device/out_of_memory.h"
#include "kernels/weight_copies.h"

namespace lockstep {
namespace {

/// What a run holds beside one pass: sums of gradients, the optimizer's state and the average; a copy of those while a
/// graph is checked; and some slack.
Tensor reserve_for_the_step(const Job& job) {
  constexpr int64_t kSumsAndCopies = 4, kSlackShare = 20;
  const int64_t copies = 2 * (kSumsAndCopies + std::ssize(job.config.optimizer->state_names()));
  const auto weights = static_cast<int64_t>(job.model.flat().nbytes());
  return at::empty(copies * weights + job.device.memory_bytes() / kSlackShare,
                   at::device(job.device.get()).dtype(at::kByte));
}

/// Samples in the order of the memory that they need.
class LargestSamples {
 public:
  LargestSamples(const Dataset& dataset, const SampleIds& ids) : by_size_(ids.size()) {
    const BatchShapes shapes = dataset.batch_shapes();
    std::ranges::transform(ids, by_size_.begin(), [&](int64_t id) { return Sample{shapes.size_of(id), id}; });
    std::ranges::stable_sort(by_size_, std::greater(), &Sample::size);
  }

  /// If there are fewer than `count`, some come twice.
  [[nodiscard]] SampleIds take(int64_t count) const {
    SampleIds ids(count);
    for (size_t i = 0; i < ids.size(); ++i) ids[i] = by_size_[i % by_size_.size()].id;
    return ids;
  }

 private:
  struct Sample {
    int64_t size, id;
  };

  std::vector<Sample> by_size_;
};

TensorMap trial_batch(const Job& job, const Pick& pick) {
  return job.model.conform(job.dataset->prepare(job.device.upload(job.dataset->load(pick))));
}

/// Runs a forward and a backward pass at each input size, with no part of the model frozen.
void try_passes(const Job& job, const LargestSamples& largest) {
  std::vector<Tensor> parameters(job.model.trained().size());
  std::ranges::copy(job.model.trained() | std::views::values, parameters.begin());
  const Tensor counts = job.model.counters().new_ones(std::max<int64_t>(1, job.task.objective->description.count_size));

  for (int64_t variant = 0; variant < job.plan.variants(); ++variant) {
    const SampleIds ids = largest.take(job.plan.size_of(0, variant));
    const TensorMap batch = trial_batch(job, {.ids = ids, .position = 0, .variant = variant, .largest = true});
    Tensor loss;
    {
      const Autocast autocast(job.model.precision(), job.device.get().type());
      const WeightCopies copies(job.model.parameters(), job.model.precision().autocast);
      loss = job.loss(batch, counts).terms.sum();
    }
    torch::autograd::grad({loss}, parameters, /*grad_outputs=*/{}, /*retain_graph=*/{}, /*create_graph=*/false,
                          /*allow_unused=*/true);
  }
}

void try_evaluation(const Job& job, const SampleIds& ids) {
  const at::NoGradGuard no_grad;
  const auto restore = c10::make_scope_exit([&] { job.task.model.module->train(); });
  job.task.model.module->eval();

  const TensorMap batch = trial_batch(job, {ids});
  const Autocast autocast(job.model.precision(), job.device.get().type());
  static_cast<void>(job.task.scorer->evaluate(job.task.model, batch, RowsFor::kScores));
}

/// cuDNN passes over a method whose workspace does not fit, and the next one gives other bits. So in the deterministic
/// mode no allocation may have failed, even if the work got done.
bool fits(const Job& job, const std::function<void()>& work) {
  const bool counts_failures = job.device.is_cuda() && *job.config.train.deterministic;
  const auto failures = [&] { return counts_failures ? cuda::failed_allocations(job.device.get()) : 0; };
  const int64_t before = failures();

  try {
    work();
  } catch (const std::exception& error) {
    if (!is_out_of_gpu_memory(error)) throw;
    return false;
  }
  return failures() == before;
}

/// Whether a later step will be the first of its kind, and so be run uncaptured beside the graphs of the others.
bool meets_new_graphs(const Job& job) {
  const bool has_short_micro_batch = job.plan.smallest() < job.plan.size_of(0, 0);
  return job.dataset->batch_shapes().vary || job.plan.variants() > 1 || has_short_micro_batch ||
         job.task.model.unfreeze_after.amount > 0;
}

/// Holds as much memory as the run will between its steps.
struct Rehearsal {
  Rehearsal(const Job& job, const LargestSamples& largest, const MakeRecorder& make_recorder)
      : reserve(reserve_for_the_step(job)) {
    try_passes(job, largest);
    if (!make_recorder) return;

    if (job.device.is_cuda()) cuda::release_cache(job.device.get());
    recorder = make_recorder();
    recorder->run_in_pool([&] { try_passes(job, largest); });
    if (meets_new_graphs(job)) try_passes(job, largest);
  }

  Tensor reserve;
  std::unique_ptr<Recorder> recorder;
};

/// The next smaller size that cuts `whole` evenly.
int64_t smaller_part(int64_t whole, int64_t size) {
  const int64_t cuts = (whole + size - 2) / (size - 1);
  return (whole + cuts - 1) / cuts;
}

void fit_evaluation(Job& job, Group& group) {
  const Splits& splits = job.catalog->splits();
  SampleIds ids = splits[Split::kVal];
  std::ranges::copy(splits[Split::kTest], std::back_inserter(ids));
  if (job.config.eval.score_train) std::ranges::copy(splits[Split::kTrain], std::back_inserter(ids));
  if (ids.empty()) return;

  const LargestSamples largest(*job.dataset, ids);
  const auto fits_everywhere = [&](int64_t size) {
    return !group.any(!fits(job, [&] { try_evaluation(job, largest.take(size)); }));
  };

  const int64_t asked = job.eval_batch_size;
  while (job.eval_batch_size > 1) {
    const int64_t size = std::min(job.eval_batch_size, std::ssize(ids));
    if (fits_everywhere(size)) break;
    job.eval_batch_size = (size + 1) / 2;
  }
  if (job.eval_batch_size < asked)
    say("note    evaluations take {} samples at once, since {} do not fit", job.eval_batch_size, asked);
}

/// If the present micro-batch fits on every rank, this fits the evaluation beside it, and returns true.
bool rehearse(Job& job, Group& group, const LargestSamples& largest, const MakeRecorder& make_recorder) {
  std::optional<Rehearsal> rehearsal;
  if (group.any(!fits(job, [&] { rehearsal.emplace(job, largest, make_recorder); }))) return false;
  fit_evaluation(job, group);
  return true;
}

}  // namespace

void fit_batches(Job& job, Group& group, const MakeRecorder& make_recorder) {
  const TensorMap before = snapshot(job.model.changed_by_forward());
  const LargestSamples largest(*job.dataset, job.samples(Split::kTrain));

  const int64_t whole = job.micro_batch_size;
  while (!rehearse(job, group, largest, make_recorder)) {
    if (job.micro_batch_size == 1 || !job.micro_batch_is_open()) {
      // The reserve is a guess, so the run may still fit.
      warn(
          "a micro-batch of {} leaves the GPU no memory to spare, so the run may run out, and its last bits may depend "
          "on how much is free",
          job.micro_batch_size);
      break;
    }
    job.set_micro_batch_size(smaller_part(whole, job.micro_batch_size));
  }

  copy_tensors(before, job.model.changed_by_forward(), "the model");
  if (job.device.is_cuda()) cuda::release_cache(job.device.get());
}

}  // namespace lockstep
