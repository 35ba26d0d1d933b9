#include "kernels/roster.h"

#include <algorithm>
#include <atomic>

#include "kernels/kernels.h"

namespace lockstep {
namespace {

std::atomic<uint64_t> skipped_kernels = 0;  // One bit per `Kernel`.
thread_local bool waits_are_expected = false;

bool is_skipped(Kernel kernel) { return (skipped_kernels >> static_cast<int>(kernel) & 1) != 0; }

}  // namespace

const std::vector<std::string>& kernel_names() {
  static const std::vector<std::string> kNames{
      "assignment", "bias_act",   "blend",         "box_overlap", "centroids",      "crop",         "depthwise",
      "gelu_grn",   "group_norm", "layer_norm",    "max_pool",    "norm_act",       "pixel_losses", "recolour",
      "retouch",    "row_sums",   "spectrum_mask", "update",      "upsampled_conv", "verdict"};
  return kNames;
}

void skip_kernels(const std::vector<std::string>& names) {
  uint64_t bits = 0;
  for (size_t i = 0; i < kernel_names().size(); ++i) {
    if (std::ranges::count(names, kernel_names()[i]) > 0) bits |= uint64_t{1} << i;
  }
  skipped_kernels = bits;
}

bool runs_kernel(Kernel kernel, c10::Device device) {
  const kernels::Home needed = device.is_cuda() ? kernels::Home::kGpu : kernels::Home::kHost;
  return kernels::home() == needed && !is_skipped(kernel);
}

bool uses_a_twin_that_waits() { return is_skipped(Kernel::kAssignment) || is_skipped(Kernel::kRowSums); }

ExpectedWaits::ExpectedWaits(Kernel kernel) { waits_are_expected = is_skipped(kernel); }

ExpectedWaits::~ExpectedWaits() { waits_are_expected = false; }

bool ExpectedWaits::active() { return waits_are_expected; }

}  // namespace lockstep
