// The CUDA kernel of `judge_step`. One block does it all, because the longest of its inputs has only a few tens of
// thousands of numbers.
#include "kernels/packs.cuh"

namespace lockstep::kernels {
namespace {

constexpr int kJudgingThreads = 1024;

/// Halves the loss scale after a skipped step, and doubles it after `growth_interval` good ones, as
/// `at::_amp_update_scale_` does.
__device__ void update_loss_scale(const StepVerdict& step, bool finite) {
  const float scale = *step.loss_scale;
  const bool grows = finite && *step.steps_at_scale + 1 == step.growth_interval;
  *step.steps_at_scale = finite && !grows ? *step.steps_at_scale + 1 : 0;
  if (!finite) *step.loss_scale = scale / 2;
  if (grows && 2 * scale < INFINITY) *step.loss_scale = 2 * scale;
}

__global__ void __launch_bounds__(kJudgingThreads) judge_totals(StepVerdict step) {
  const float scale = step.loss_scale != nullptr ? *step.loss_scale : 1;

  // Find the gradient's norm. The other totals are summed only to see whether all of them are finite.
  float squares = 0, others = 0;
  for (int64_t i = threadIdx.x; i < step.row_count; i += kJudgingThreads) {
    squares += step.row_norms[i] * step.row_norms[i];
  }
  for (int64_t i = threadIdx.x; i < step.loss_count; i += kJudgingThreads) others += step.losses[i];
  for (int64_t i = threadIdx.x; i < step.buffer_count; i += kJudgingThreads) others += step.buffer_changes[i];

  const float norm = sqrtf(block_sum<kJudgingThreads>(squares)) / scale;
  const bool finite = fabsf(norm + block_sum<kJudgingThreads>(others)) < INFINITY;

  // A step that is taken updates the buffers and the counters.
  for (int64_t i = threadIdx.x; finite && i < step.buffer_count; i += kJudgingThreads) {
    step.buffers[i] += step.buffer_share * step.buffer_changes[i];
  }
  for (int64_t i = threadIdx.x; finite && i < step.counter_count; i += kJudgingThreads) ++step.counters[i];

  if (threadIdx.x != 0) return;

  const float clipping = step.clip_norm > 0 ? fmaxf((norm + 1e-6F) / step.clip_norm, 1) : 1;
  step.out[0] = norm;
  step.out[1] = finite ? 0 : 1;
  step.out[2] = scale;
  step.out[3] = finite ? scale * clipping : 1;
  step.out[4] = finite ? 1 : 0;
  if (step.loss_scale != nullptr) update_loss_scale(step, finite);
}

}  // namespace

void judge_step(const StepVerdict& step, void* stream) { launch<judge_totals>(dim3(1), kJudgingThreads, stream, step); }

}  // namespace lockstep::kernels
