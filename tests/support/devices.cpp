#include "support/devices.h"

#include "kernels/kernels.h"

namespace lockstep {

std::optional<at::Device> kernel_device() {
  return cuda::count() > 0 && kernels::built() ? std::optional<at::Device>(at::kCUDA) : std::nullopt;
}

std::unique_ptr<Recorder> kernel_recorder() { return cuda::make_recorder(); }

}  // namespace lockstep
