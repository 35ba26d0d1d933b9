// The .cu files, compiled as plain C++ against the emulation. They take the place of the real ones when linking.
#include "kernels/assignment.cu"
#include "kernels/box_overlap.cu"
#include "kernels/columns.cu"
#include "kernels/crop.cu"
#include "kernels/layer_norm.cu"
#include "kernels/norm_act.cu"
#include "kernels/pixel_losses.cu"
#include "kernels/retouch.cu"
#include "kernels/row_sums.cu"
#include "kernels/update.cu"
#include "kernels/with_kernels.cpp"
#include "support/devices.h"

namespace lockstep {

std::optional<at::Device> kernel_device() { return at::kCPU; }

}  // namespace lockstep
