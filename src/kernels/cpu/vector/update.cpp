// Clipping, the optimizer's step and the moving average, in one pass over the flat parameters.
#include <cmath>

#include "kernels/cpu/vector/entry_points.h"
#include "kernels/cpu/vector/simd.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::LOCKSTEP_ISA {
namespace {

using kernels::UpdateRule;

Vec rounded(double value) { return all(static_cast<float>(value)); }

/// `step(part, gradient, parameter)` moves the optimizer's state, and returns what to take from the parameter.
template <class Step>
void update_parameters(const kernels::FlatUpdate& flat, Range range, float coupled_decay, const Step step) {
  const Vec unscale = all(flat.divisor != nullptr ? 1 / *flat.divisor : 1), share = all(flat.average_share);
  float *const parameters = flat.parameters, *const average = flat.average;
  const float* gradients = flat.gradients;
  for_each_vector(range.count, [&](auto part) {
    part.at += range.first;
    const Vec before = part.load(parameters),
              gradient = fma(before, all(coupled_decay), part.load(gradients) * unscale);
    const Vec after = before - step(part, gradient, before);
    part.store(after, parameters);
    if (average != nullptr) part.store(fma(after - part.load(average), share, part.load(average)), average);
  });
}

void step_sgd(const UpdateRule& rule, const kernels::FlatUpdate& flat, Range range) {
  const bool first = *flat.updates == 1;  // PyTorch's first velocity is the undampened gradient.
  const Vec rate = all(*flat.rate), momentum = rounded(rule.momentum), kept = first ? zeros() : momentum,
            taken = rounded(first ? 1 : 1 - rule.dampening);
  update_parameters(flat, range, flat.weight_decay,
                    [=, velocities = flat.velocity, nesterov = rule.nesterov](auto part, Vec gradient, Vec) {
                      if (velocities == nullptr) return rate * gradient;
                      const Vec velocity = fma(part.load(velocities), kept, gradient * taken);
                      part.store(velocity, velocities);
                      return rate * (nesterov ? fma(velocity, momentum, gradient) : velocity);
                    });
}

void step_adam(const UpdateRule& rule, const kernels::FlatUpdate& flat, Range range) {
  const bool decoupled = rule.kind == UpdateRule::Kind::kAdamW;
  const double rate = *flat.rate, updates = *flat.updates;
  const Vec size = rounded(rate / (1 - std::pow(rule.momentum, updates))),
            correction = rounded(1 / std::sqrt(1 - std::pow(rule.square_momentum, updates))),
            taken = rounded(1 - rule.momentum), square_taken = rounded(1 - rule.square_momentum),
            epsilon = rounded(rule.epsilon), decay = rounded(decoupled ? rate * flat.weight_decay : 0);
  float *const velocities = flat.velocity, *const squares = flat.squares, *const greatest = flat.greatest_squares;
  update_parameters(flat, range, decoupled ? 0 : flat.weight_decay, [=](auto part, Vec gradient, Vec parameter) {
    const Vec velocity = fma(gradient - part.load(velocities), taken, part.load(velocities));
    Vec square = fma(gradient * gradient - part.load(squares), square_taken, part.load(squares));
    part.store(velocity, velocities);
    part.store(square, squares);
    if (greatest != nullptr) {
      square = hn::Max(square, part.load(greatest));
      part.store(square, greatest);
    }
    return fma(parameter, decay, size * velocity / fma(hn::Sqrt(square), correction, epsilon));
  });
}

}  // namespace

void update(const UpdateRule& rule, const kernels::FlatUpdate& flat) {
  if (*flat.skip != 0) return;
  const Blocks blocks(flat.count, balanced_block(flat.count, 1 << 13, 1 << 17), kCacheLine);
  for_each_task(blocks.count(), [&](int64_t task, int64_t) {
    (rule.kind == UpdateRule::Kind::kSgd ? step_sgd : step_adam)(rule, flat, blocks[task]);
  });
}

}  // namespace lockstep::cpu::LOCKSTEP_ISA
HWY_AFTER_NAMESPACE();
