// A task with all that classification lacks: counts that vary, shapes in buckets, two loss terms, a parameter that is
// frozen, one that gets no gradient, and state of its own. It fits y = w . x + b where most y are missing.
#pragma once

#include "task/task_config.h"

namespace lockstep::toy {

inline constexpr int64_t kSamples = 16, kFeatures = 3;

/// [kSamples, kFeatures] and [kSamples]; NaN marks a missing target.
Tensor inputs();
Tensor targets();

/// A network that computes its own loss terms. They are sums, which the task divides by the number of known targets.
struct Network {
  Network() = default;
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;
  virtual ~Network() = default;

  virtual Tensor summed_terms(const TensorMap& batch) = 0;

  torch::nn::Module module;
  std::vector<std::string> terms{"loss"};
  Tensor known_so_far;  ///< If it is defined, the objective adds each step's count to it.
};

using MakeNetwork = std::function<std::shared_ptr<Network>()>;

/// The registry of another `toy` task. Its batches are "x", "y" and "known"; only those of one target are padded.
TaskKinds tasks_with(const Tensor& x, const Tensor& y, const MakeNetwork& make_network);

/// The registry of the one task `toy`. Its key `poison` names a sample whose input is infinite.
const TaskKinds& tasks();

}  // namespace lockstep::toy
