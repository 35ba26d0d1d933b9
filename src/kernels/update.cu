#include <cmath>

#include "kernels/packs.cuh"

namespace lockstep::kernels {
namespace {

using Four = Pack<float, 4>;

/// A momentum, worked out in doubles: as a float, 0.999 would leave only four digits of 1 - 0.999.
struct Momentum {
  float kept, taken, logarithm;

  Momentum(double share, double dampening)
      : kept(static_cast<float>(share)),
        taken(static_cast<float>(1 - dampening)),
        logarithm(static_cast<float>(std::log(share))) {}

  __device__ float moved(float mean, float value) const { return mean * kept + value * taken; }
  __device__ float filled_after(float updates) const { return -expm1f(updates * logarithm); }
};

__device__ Four read(const float* flat) {
  return flat != nullptr ? reinterpret_cast<const Four*>(flat)[thread_number()] : Four{};
}

__device__ void write(float* flat, const Four& values) {
  if (flat != nullptr) reinterpret_cast<Four*>(flat)[thread_number()] = values;
}

__global__ void update_four(UpdateRule rule, Momentum first, Momentum second, FlatUpdate flat) {
  if (4 * thread_number() >= flat.count || *flat.skip != 0) return;
  const float rate = *flat.rate, updates = *flat.updates, divisor = flat.divisor != nullptr ? *flat.divisor : 1;
  const float step = rate / first.filled_after(updates), root = sqrtf(second.filled_after(updates));
  const bool decoupled = rule.kind == UpdateRule::Kind::kAdamW;
  const Four gradients = read(flat.gradients);
  Four parameters = read(flat.parameters), velocities = read(flat.velocity), squares = read(flat.squares),
       greatest = read(flat.greatest_squares), average = read(flat.average);
  for (int k = 0; k < 4; ++k) {
    float &parameter = parameters.lane[k], &velocity = velocities.lane[k];
    const float pull = flat.weight_decay * parameter, gradient = gradients.lane[k] / divisor + (decoupled ? 0 : pull);
    if (rule.kind == UpdateRule::Kind::kSgd) {
      velocity = updates == 1 || flat.velocity == nullptr ? gradient : first.moved(velocity, gradient);
      parameter -= rate * (rule.nesterov ? gradient + first.kept * velocity : velocity);
    } else {
      velocity = first.moved(velocity, gradient);
      squares.lane[k] = second.moved(squares.lane[k], gradient * gradient);
      greatest.lane[k] = fmaxf(greatest.lane[k], squares.lane[k]);  // It starts from 0 each time unless it is stored.
      parameter -= step * velocity / (sqrtf(greatest.lane[k]) / root + static_cast<float>(rule.epsilon)) +
                   (decoupled ? rate * pull : 0);
    }
    average.lane[k] += flat.average_share * (parameter - average.lane[k]);
  }
  write(flat.parameters, parameters);
  write(flat.velocity, velocities);
  write(flat.squares, squares);
  write(flat.greatest_squares, greatest);
  write(flat.average, average);
}

}  // namespace

void update(const UpdateRule& rule, const FlatUpdate& flat, void* stream) {
  const Momentum first(rule.momentum, rule.kind == UpdateRule::Kind::kSgd ? rule.dampening : rule.momentum);
  launch<update_four>(blocks_for(flat.count / 4), kThreads, stream, rule, first,
                      Momentum(rule.square_momentum, rule.square_momentum), flat);
}

}  // namespace lockstep::kernels
