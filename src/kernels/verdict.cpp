#include "kernels/verdict.h"

#include "core/flat_layout.h"

namespace lockstep {
namespace {

bool has_divisor(const StepTotals& step) { return step.clip_norm || step.loss_scale.defined(); }

Verdict fused_verdict(const StepTotals& step) {
  const Tensor norms = row_norms(step.gradients);
  const Tensor losses = step.losses.contiguous();
  const Tensor out = new_floats(norms, 5);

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

  // `StepVerdict::out` lists the five numbers.
  return {
      .outcome = out.slice(0, 0, 3), .skip = out[1], .taken = out[4], .divisor = has_divisor(step) ? out[3] : Tensor()};
}

}  // namespace

Verdict judge_step(const StepTotals& step, Backend backend) {
  if (backend == Backend::kKernel) return fused_verdict(step);

  const bool is_scaled = step.loss_scale.defined();
  Tensor norm = flat_norm(step.gradients);
  const Tensor scale =
      is_scaled ? step.loss_scale.to(norm.dtype(), /*non_blocking=*/false, /*copy=*/true) : at::ones_like(norm);
  if (is_scaled) norm = norm / scale;

  const Tensor finite = (norm + step.losses.sum() + step.buffer_changes.sum()).isfinite();
  const Tensor skip = finite.logical_not().to(at::kFloat);

  Tensor divisor;
  if (has_divisor(step)) {
    const std::optional<double> limit = step.clip_norm;
    // A skipped step divides by 1, because a NaN must not reach the flat buffer's padding, which nothing rewrites.
    divisor = at::where(finite, limit ? scale * ((norm + 1e-6) / *limit).clamp_min(1) : scale, 1);
  }

  step.buffers.add_(at::where(finite, step.buffer_changes, 0), step.buffer_share);
  step.counters.add_(finite);
  if (is_scaled) {
    Tensor loss_scale = step.loss_scale;  // ATen wants these two as mutable references.
    Tensor steps_at_scale = step.steps_at_scale;
    at::_amp_update_scale_(loss_scale, steps_at_scale, skip, /*scale_growth_factor=*/2, /*scale_backoff_factor=*/0.5,
                           step.growth_interval);
  }

  return {
      .outcome = at::stack({norm, skip.to(norm.dtype()), scale}), .skip = skip, .taken = 1 - skip, .divisor = divisor};
}

}  // namespace lockstep
