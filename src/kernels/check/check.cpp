#include "kernels/check/check.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <torch/csrc/autograd/autograd.h>

#include <ranges>

#include "core/text.h"
#include "device/out_of_memory.h"
#include "kernels/check/trial.h"

namespace lockstep {
namespace {

/// The relative error allowed in a result of this type. For 16 bits it is twice the most that rounding gives. A GPU
/// fuses multiplications with additions, so a byte on the edge between two levels may fall the other way.
double allowed_error(at::ScalarType type) {
  static const std::map<at::ScalarType, double> kAllowed{
      {at::kFloat, 2e-5}, {at::kHalf, 0x1p-10}, {at::kBFloat16, 0x1p-7}, {at::kByte, 5e-3}};
  return kAllowed.contains(type) ? kAllowed.at(type) : 0;
}

std::string first_difference(const Trial& fused, const Trial& twin) {
  for (size_t i = 0; i < fused.results.size(); ++i) {
    const auto& [name, found] = fused.results[i];
    const Tensor wanted = twin.results[i].second.to(at::kDouble);
    const auto error = ((found.to(at::kDouble) - wanted).norm() / wanted.norm().clamp_min(1e-30)).item<double>();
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
  std::vector<Tensor> slopes, leaves;
  for (const Tensor& output : outputs) {
    keep("output", output);
    slopes.push_back(draw(output.sizes(), output.scalar_type()));
  }
  std::ranges::copy(inputs | std::views::values, std::back_inserter(leaves));

  const std::vector<Tensor> gradients = torch::autograd::grad(outputs, leaves, slopes);
  for (size_t i = 0; const std::string& name : inputs | std::views::keys) keep("gradient of " + name, gradients[i++]);
}

std::string find_fault(Kernel kernel, c10::Device device) {
  const at::AutoGradMode with_gradients(true);
  Trial twin(Backend::kTwin, at::kCPU), fused(Backend::kKernel, device);
  run_cases(kernel, twin);
  try {
    run_cases(kernel, fused);
  } catch (const std::exception& error) {
    // A run keeps to a twin for good, so a GPU that is only full for now must not count against the kernel.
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
