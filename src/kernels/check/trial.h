// The inputs and the recorded results with which check.h compares a kernel and its twin.
#pragma once

#include <ATen/CPUGeneratorImpl.h>

#include "kernels/backend.h"

namespace lockstep {

/// One side of a comparison: either the kernel on a device, or its twin on the CPU in float64. Both sides draw the same
/// inputs.
class Trial {
 public:
  Trial(Backend backend, at::Device device) : backend(backend), device(device) {}

  /// Draws multiples of 1/64 from -1.5 to 2.5, which every float type holds exactly.
  Tensor draw(at::IntArrayRef shape, at::ScalarType type = at::kFloat);

  /// Draws such a tensor that requires a gradient.
  Tensor draw_leaf(at::IntArrayRef shape, at::ScalarType type = at::kFloat) {
    return draw(shape, type).requires_grad_();
  }

  /// Draws integers from 0 up to `count`, on the host.
  Tensor integers(int64_t count, at::IntArrayRef shape) { return at::randint(count, shape, generator_, at::kLong); }

  /// Draws numbers from 0 to 1 that use all the digits of a float.
  Tensor draw_uniform(at::IntArrayRef shape) { return place(at::rand(shape, generator_)); }

  /// Moves `values` to this side's device. Floats become `type` for the kernel, and float64 for the twin.
  [[nodiscard]] Tensor place(const Tensor& values, at::ScalarType type = at::kFloat) const;

  /// Records a result for the comparison.
  void keep(const std::string& name, const Tensor& result) {
    results.emplace_back(name, result.detach().cpu().clone());
  }

  /// Records `outputs`, runs a backward pass from random gradients, and records the gradient of each of `inputs`.
  void differentiate(const std::vector<Tensor>& outputs, const TensorMap& inputs);

  Backend backend;
  at::Device device;
  std::vector<std::pair<std::string, Tensor>> results;

 private:
  at::Generator generator_ = at::detail::createCPUGenerator(1);
};

/// Runs the cases of one kernel. They cover each element type, each width of load, and sums over one block and over
/// many.
void run_cases(Kernel kernel, Trial& trial);

}  // namespace lockstep
