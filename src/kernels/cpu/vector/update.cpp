// The CPU kernel of `update`: clipping, the optimizer's step and the moving average in one pass over the flat
// parameters.
#include <cmath>

#include "kernels/cpu/vector/entry_points.h"
#include "kernels/cpu/vector/simd.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::LOCKSTEP_ISA {
namespace {

using kernels::UpdateRule;

Vec broadcast_double(double value) { return broadcast(static_cast<float>(value)); }

/// Updates a range of the parameters and their average. `step(part, gradient, parameter)` updates the optimizer's
/// state, and returns what to subtract from the parameter.
template <class Step>
void update_parameters(const kernels::FlatUpdate& flat, Range range, float coupled_decay, const Step step) {
  const Vec unscale = broadcast(flat.divisor != nullptr ? 1 / *flat.divisor : 1);
  const Vec share = broadcast(flat.average_share);
  float* const parameters = flat.parameters;
  float* const average = flat.average;
  const float* gradients = flat.gradients;

  for_each_vector(range.count, [&](auto part) {
    part.at += range.first;
    const Vec before = part.load(parameters);
    const Vec gradient = fma(before, broadcast(coupled_decay), part.load(gradients) * unscale);
    const Vec after = before - step(part, gradient, before);
    part.store(after, parameters);
    if (average != nullptr) part.store(fma(after - part.load(average), share, part.load(average)), average);
  });
}

void step_sgd(const UpdateRule& rule, const kernels::FlatUpdate& flat, Range range) {
  const bool first = *flat.updates == 1;  // PyTorch's first velocity is the undampened gradient.
  const Vec rate = broadcast(*flat.rate);
  const Vec momentum = broadcast_double(rule.momentum);
  const Vec kept = first ? zeros() : momentum;
  const Vec taken = broadcast_double(first ? 1 : 1 - rule.dampening);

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
  const double rate = *flat.rate;
  const double updates = *flat.updates;

  // The step size and the correction hold Adam's two bias corrections.
  const Vec step_size = broadcast_double(rate / (1 - std::pow(rule.momentum, updates)));
  const Vec correction = broadcast_double(1 / std::sqrt(1 - std::pow(rule.square_momentum, updates)));
  const Vec taken = broadcast_double(1 - rule.momentum);
  const Vec square_taken = broadcast_double(1 - rule.square_momentum);
  const Vec epsilon = broadcast_double(rule.epsilon);
  const Vec decay = broadcast_double(decoupled ? rate * flat.weight_decay : 0);

  float* const velocities = flat.velocity;
  float* const squares = flat.squares;
  float* const max_squares = flat.greatest_squares;
  update_parameters(flat, range, decoupled ? 0 : flat.weight_decay, [=](auto part, Vec gradient, Vec parameter) {
    const Vec velocity = fma(gradient - part.load(velocities), taken, part.load(velocities));
    Vec square = fma(gradient * gradient - part.load(squares), square_taken, part.load(squares));
    part.store(velocity, velocities);
    part.store(square, squares);

    // AMSGrad divides by the greatest mean square so far.
    if (max_squares != nullptr) {
      square = hn::Max(square, part.load(max_squares));
      part.store(square, max_squares);
    }
    return fma(parameter, decay, step_size * velocity / fma(hn::Sqrt(square), correction, epsilon));
  });
}

}  // namespace

void update(const UpdateRule& rule, const kernels::FlatUpdate& flat) {
  if (*flat.skip != 0) return;

  constexpr int64_t kShortestBlock = 1 << 13;
  constexpr int64_t kLongestBlock = 1 << 17;
  const Blocks blocks(flat.count, balanced_block_length(flat.count, kShortestBlock, kLongestBlock), kCacheLine);
  for_each_task(blocks.count(), [&](int64_t task, int64_t) {
    (rule.kind == UpdateRule::Kind::kSgd ? step_sgd : step_adam)(rule, flat, blocks[task]);
  });
}

}  // namespace lockstep::cpu::LOCKSTEP_ISA
HWY_AFTER_NAMESPACE();
