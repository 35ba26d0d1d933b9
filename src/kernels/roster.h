// Lists the fused CUDA kernels by name, and tracks which of them this process has replaced by their twins.
#pragma once

#include <c10/core/Device.h>

#include <string>
#include <vector>

namespace lockstep {

enum class Kernel : uint8_t {
  kAssignment,
  kBiasAct,
  kBlend,
  kBoxOverlap,
  kCentroids,
  kCrop,
  kDepthwise,
  kGeluGrn,
  kGroupNorm,
  kLayerNorm,
  kMaxPool,
  kNormAct,
  kPixelLosses,
  kRecolour,
  kRetouch,
  kRowSums,
  kSpectrumMask,
  kUpdate,
  kUpsampledConv,
  kVerdict,
};

/// The kernels' names, which are those of their .cu files, in the order of the enum.
const std::vector<std::string>& kernel_names();

/// Makes the twins of exactly these kernels run in their place.
void skip_kernels(const std::vector<std::string>& names);

/// Whether this build has the kernel for `device`, and it is not skipped.
bool runs_kernel(Kernel kernel, c10::Device device);

/// Whether a skipped kernel has a twin that reads values back, so that a phase which uses it cannot be captured.
bool uses_a_twin_that_waits();

/// Marks the scope in which a twin reads values back from the device. If its kernel is skipped, the user has already
/// been told so, and these waits need no warning of their own.
class ExpectedWaits {
 public:
  explicit ExpectedWaits(Kernel kernel);
  ExpectedWaits(const ExpectedWaits&) = delete;
  ExpectedWaits& operator=(const ExpectedWaits&) = delete;
  ~ExpectedWaits();

  /// Whether this thread is now within the twin of a skipped kernel.
  static bool active();
};

}  // namespace lockstep
