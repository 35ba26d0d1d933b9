#pragma once

#include <ATen/CPUGeneratorImpl.h>

#include "kernels/backend.h"

namespace lockstep {

/// One side of a comparison: the kernel on a device, or its twin on the CPU in float64. Both sides draw the same
/// inputs.
class Trial {
 public:
  Trial(Backend backend, at::Device device) : backend(backend), device(device) {}

  /// Multiples of 1/64 from -1.5 to 2.5, which every type holds exactly.
  Tensor draw(at::IntArrayRef shape, at::ScalarType type = at::kFloat);

  /// The same, with a gradient.
  Tensor learnt(at::IntArrayRef shape, at::ScalarType type = at::kFloat) { return draw(shape, type).requires_grad_(); }

  /// From 0 up to `count`, on the host.
  Tensor integers(int64_t count, at::IntArrayRef shape) { return at::randint(count, shape, generator_, at::kLong); }

  /// From 0 to 1, with all the digits of a float.
  Tensor shares(at::IntArrayRef shape) { return place(at::rand(shape, generator_)); }

  /// Floats get this side's type.
  [[nodiscard]] Tensor place(const Tensor& values, at::ScalarType type = at::kFloat) const;

  void keep(const std::string& name, const Tensor& result) {
    results.emplace_back(name, result.detach().cpu().clone());
  }

  /// Keeps `outputs`, and the gradients that they give to each of `inputs`.
  void differentiate(const std::vector<Tensor>& outputs, const TensorMap& inputs);

  Backend backend;
  at::Device device;
  std::vector<std::pair<std::string, Tensor>> results;

 private:
  at::Generator generator_ = at::detail::createCPUGenerator(1);
};

/// Runs the cases of one kernel. They take each type and each width of load, and sums of one block and of many.
void run_cases(Kernel kernel, Trial& trial);

}  // namespace lockstep
