#include "support/devices.h"

#include "device/cuda.h"
#include "kernels/kernels.h"

namespace lockstep {

std::optional<at::Device> kernel_device() {
  return cuda::count() > 0 && kernels::built() ? std::optional<at::Device>(at::kCUDA) : std::nullopt;
}

}  // namespace lockstep
