// Named tensors, which is how batches, weights and predictions are passed around. This header brings in LibTorch.
#pragma once

#include <ATen/ATen.h>

#include <map>
#include <string>

namespace lockstep {

using at::Tensor;

/// Tensors by name: a batch, a model's weights, the rows of an evaluation.
using TensorMap = std::map<std::string, Tensor>;

/// `tensors` with `function` applied to each.
template <class Function>
TensorMap map_tensors(TensorMap tensors, const Function& function) {
  for (auto& [name, tensor] : tensors) tensor = function(tensor);
  return tensors;
}

/// The memory of a contiguous tensor on the host.
inline std::string_view bytes_of(const Tensor& tensor) {
  return {static_cast<const char*>(tensor.const_data_ptr()), tensor.nbytes()};
}

/// A copy on the host, which later changes to `tensors` do not reach.
inline TensorMap snapshot(const TensorMap& tensors) {
  return map_tensors(tensors, [](const Tensor& tensor) {
    return tensor.detach().to(at::kCPU, /*non_blocking=*/false, /*copy=*/true);
  });
}

}  // namespace lockstep
