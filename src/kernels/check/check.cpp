#include "kernels/check/check.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <torch/csrc/autograd/autograd.h>

#include "core/text.h"
#include "device/out_of_memory.h"
#include "kernels/check/trial.h"

namespace lockstep {
namespace {

/// The relative error allowed in a result of this type. For the 16-bit types it is twice the most that rounding gives.
/// Bytes get some room too: a GPU fuses multiplications with additions, so a value on the edge between two levels may
/// round the other way.
double allowed_error(at::ScalarType type) {
  static const std::map<at::ScalarType, double> kAllowed{
      {at::kFloat, 2e-5}, {at::kHalf, 0x1p-10}, {at::kBFloat16, 0x1p-7}, {at::kByte, 5e-3}};
  return kAllowed.contains(type) ? kAllowed.at(type) : 0;
}

/// Describes the first result in which the kernel is too far from its twin. It is empty if there is none.
std::string first_difference(const Trial& fused, const Trial& twin) {
  for (size_t i = 0; i < fused.results.size(); ++i) {
    const auto& [name, found] = fused.results[i];
    const Tensor expected = twin.results[i].second.to(at::kDouble);
    const auto error = ((found.to(at::kDouble) - expected).norm() / expected.norm().clamp_min(1e-30)).item<double>();
    if (error <= allowed_error(found.scalar_type())) continue;

    return fmt::format("its {} ({} [{}]) has a relative error of {:.2g}", name, c10::toString(found.scalar_type()),
                       fmt::join(found.sizes(), ", "), error);
  }
  return {};
}

}  // namespace

Tensor Trial::place(const Tensor& values, at::ScalarType type) const {
  if (!values.is_floating_point()) return values.to(device);
  return values.to(backend == Backend::kTwin ? at::kDouble : type).to(device);
}

Tensor Trial::draw(at::IntArrayRef shape, at::ScalarType type) {
  return place(integers(256, shape) / 64.0 - 1.5, type);
}

void Trial::differentiate(const std::vector<Tensor>& outputs, const TensorMap& inputs) {
  std::vector<Tensor> output_gradients;
  for (const Tensor& output : outputs) {
    keep("output", output);
    output_gradients.push_back(draw(output.sizes(), output.scalar_type()));
  }

  std::vector<Tensor> leaves;
  for (const auto& [name, input] : inputs) leaves.push_back(input);

  const std::vector<Tensor> gradients = torch::autograd::grad(outputs, leaves, output_gradients);
  size_t next = 0;
  for (const auto& [name, input] : inputs) {
    keep("gradient of " + name, gradients[next]);
    ++next;
  }
}

std::string find_fault(Kernel kernel, c10::Device device) {
  const at::AutoGradMode with_gradients(true);
  Trial twin(Backend::kTwin, at::kCPU);
  Trial fused(Backend::kKernel, device);
  run_cases(kernel, twin);

  try {
    run_cases(kernel, fused);
  } catch (const std::exception& error) {
    // A run that has fallen back on a twin stays with it, so a GPU that is only full for the moment must not count
    // against the kernel.
    if (is_out_of_gpu_memory(error)) {
      throw Error(
          "the GPU has too little free memory to check the kernels. See with nvidia-smi whether another program is "
          "using it");
    }

    return first_line(error.what());
  }

  return first_difference(fused, twin);
}

}  // namespace lockstep
