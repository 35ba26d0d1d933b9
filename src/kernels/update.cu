// The CUDA kernel of `update`. One thread updates four neighbouring parameters.
#include <cmath>

#include "kernels/packs.cuh"

namespace lockstep::kernels {
namespace {

using Four = Pack<float, 4>;

/// The constants of a moving average. They are computed in doubles, because as a float 0.999 would leave only four
/// digits of 1 - 0.999.
struct Momentum {
  float kept, taken, logarithm;

  Momentum(double beta, double dampening)
      : kept(static_cast<float>(beta)),
        taken(static_cast<float>(1 - dampening)),
        logarithm(static_cast<float>(std::log(beta))) {}

  __device__ float moved(float mean, float value) const { return mean * kept + value * taken; }

  /// Adam's bias correction, 1 - momentum ^ updates.
  __device__ float bias_correction(float updates) const { return -expm1f(updates * logarithm); }
};

__device__ Four read(const float* flat) {
  return flat != nullptr ? reinterpret_cast<const Four*>(flat)[thread_number()] : Four{};
}

__device__ void write(float* flat, const Four& values) {
  if (flat != nullptr) reinterpret_cast<Four*>(flat)[thread_number()] = values;
}

/// `first` and `second` average the gradient and its square.
__global__ void update_four(UpdateRule rule, Momentum first, Momentum second, FlatUpdate flat) {
  if (4 * thread_number() >= flat.count || *flat.skip != 0) return;

  const float rate = *flat.rate;
  const float updates = *flat.updates;
  const float divisor = flat.divisor != nullptr ? *flat.divisor : 1;
  const float step_size = rate / first.bias_correction(updates);
  const float correction_root = sqrtf(second.bias_correction(updates));
  const bool decoupled = rule.kind == UpdateRule::Kind::kAdamW;

  const Four gradients = read(flat.gradients);
  Four parameters = read(flat.parameters);
  Four velocities = read(flat.velocity);
  Four squares = read(flat.squares);
  Four max_squares = read(flat.greatest_squares);
  Four average = read(flat.average);

  for (int k = 0; k < 4; ++k) {
    float& parameter = parameters.lane[k];
    float& velocity = velocities.lane[k];
    const float decay = flat.weight_decay * parameter;
    const float gradient = gradients.lane[k] / divisor + (decoupled ? 0 : decay);

    if (rule.kind == UpdateRule::Kind::kSgd) {
      velocity = updates == 1 || flat.velocity == nullptr ? gradient : first.moved(velocity, gradient);
      parameter -= rate * (rule.nesterov ? gradient + first.kept * velocity : velocity);
    } else {
      velocity = first.moved(velocity, gradient);
      squares.lane[k] = second.moved(squares.lane[k], gradient * gradient);
      // AMSGrad keeps the maximum. Plain Adam stores none, so it starts from 0 and this is the mean square itself.
      max_squares.lane[k] = fmaxf(max_squares.lane[k], squares.lane[k]);
      parameter -=
          step_size * velocity / (sqrtf(max_squares.lane[k]) / correction_root + static_cast<float>(rule.epsilon)) +
          (decoupled ? rate * decay : 0);
    }

    average.lane[k] += flat.average_share * (parameter - average.lane[k]);
  }

  write(flat.parameters, parameters);
  write(flat.velocity, velocities);
  write(flat.squares, squares);
  write(flat.greatest_squares, max_squares);
  write(flat.average, average);
}

}  // namespace

void update(const UpdateRule& rule, const FlatUpdate& flat, void* stream) {
  const Momentum first(rule.momentum, rule.kind == UpdateRule::Kind::kSgd ? rule.dampening : rule.momentum);
  launch<update_four>(blocks_for(flat.count / 4), kThreads, stream, rule, first,
                      Momentum(rule.square_momentum, rule.square_momentum), flat);
}

}  // namespace lockstep::kernels
