#include "job/precision.h"

#include <ATen/autocast_mode.h>

namespace lockstep {

Precision::Precision(const std::string& name) : storage(name == "fp64" ? at::kDouble : at::kFloat) {
  if (name == "bf16") autocast = at::kBFloat16;
  if (name == "fp16") autocast = at::kHalf;
}

TensorMap Precision::conform(const TensorMap& batch, at::MemoryFormat format, bool keep_float64) const {
  return map_tensors(batch, [&](const Tensor& tensor) {
    if (!tensor.is_floating_point() || (keep_float64 && tensor.scalar_type() == at::kDouble)) return tensor;
    return tensor.dim() == 4 ? tensor.to(storage).contiguous(format) : tensor.to(storage);
  });
}

Autocast::Autocast(const Precision& precision, at::DeviceType device) : device_(device) {
  if (!precision.autocast) return;
  at::autocast::set_autocast_dtype(device, *precision.autocast);
  at::autocast::set_autocast_enabled(device, true);
}

Autocast::~Autocast() {
  at::autocast::set_autocast_enabled(device_, false);
  at::autocast::clear_cache();  // Or the next pass would see the casts of these weights, not the updated ones.
}

}  // namespace lockstep
