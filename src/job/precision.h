// `train.precision`: the number types that weights are stored in and that products are computed in.
#pragma once

#include <optional>
#include <string>

#include "core/tensor_map.h"

namespace lockstep {

struct Precision {
  /// From fp32, bf16, fp16 or fp64.
  explicit Precision(const std::string& name);

  at::ScalarType storage;                  ///< Of weights, gradients and float inputs.
  std::optional<at::ScalarType> autocast;  ///< Of convolutions and matrix products, if lower.

  /// `batch` with its float tensors in the storage type, and its images in the weights' memory format.
  [[nodiscard]] TensorMap conform(const TensorMap& batch, at::MemoryFormat format, bool keep_float64) const;
};

/// Mixed precision for one forward pass on this thread.
class Autocast {
 public:
  Autocast(const Precision& precision, at::DeviceType device);
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;
  ~Autocast();

 private:
  at::DeviceType device_;
};

}  // namespace lockstep
