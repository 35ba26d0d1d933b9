#include "kernels/verdict.h"

#include "core/flat_layout.h"

namespace lockstep {
namespace {

bool has_divisor(const StepTotals& step) { return step.clip_norm || step.loss_scale.defined(); }

Verdict fused_verdict(const StepTotals& step) {
  const Tensor norms = row_norms(step.gradients), losses = step.losses.contiguous(), out = new_floats(norms, 5);
  kernels::judge_step({.row_norms = norms.const_data_ptr<float>(),
                       .losses = losses.const_data_ptr<float>(),
                       .buffer_changes = step.buffer_changes.const_data_ptr<float>(),
                       .row_count = norms.numel(),
                       .loss_count = losses.numel(),
                       .buffer_count = step.buffers.numel(),
                       .counter_count = step.counters.numel(),
                       .buffers = step.buffers.data_ptr<float>(),
                       .buffer_share = static_cast<float>(step.buffer_share),
                       .counters = step.counters.data_ptr<int64_t>(),
                       .clip_norm = static_cast<float>(step.clip_norm.value_or(0)),
                       .loss_scale = pointer_or_null<float>(step.loss_scale),
                       .steps_at_scale = pointer_or_null<int32_t>(step.steps_at_scale),
                       .growth_interval = static_cast<int32_t>(step.growth_interval),
                       .out = out.data_ptr<float>()},
                      stream_of(out));
  return {out.slice(0, 0, 3), out[1], out[4], has_divisor(step) ? out[3] : Tensor()};
}

}  // namespace

Verdict judge_step(const StepTotals& step, Backend backend) {
  if (backend == Backend::kKernel) return fused_verdict(step);

  const bool is_scaled = step.loss_scale.defined();
  Tensor norm = flat_norm(step.gradients);
  const Tensor scale = is_scaled ? step.loss_scale.to(norm.dtype(), false, /*copy=*/true) : at::ones_like(norm);
  if (is_scaled) norm = norm / scale;
  const Tensor finite = (norm + step.losses.sum() + step.buffer_changes.sum()).isfinite();
  const Tensor skip = finite.logical_not().to(at::kFloat);

  Tensor divisor;
  if (const auto limit = step.clip_norm; has_divisor(step)) {
    // A NaN must not reach the padding, which nothing rewrites.
    divisor = at::where(finite, limit ? scale * ((norm + 1e-6) / *limit).clamp_min(1) : scale, 1);
  }

  step.buffers.add_(at::where(finite, step.buffer_changes, 0), step.buffer_share);
  step.counters.add_(finite);
  if (Tensor moved = step.loss_scale, steps = step.steps_at_scale; is_scaled)
    at::_amp_update_scale_(moved, steps, skip, 2, 0.5, step.growth_interval);
  return {at::stack({norm, skip.to(norm.dtype()), scale}), skip, 1 - skip, divisor};
}

}  // namespace lockstep
