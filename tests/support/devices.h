#pragma once

#include <gtest/gtest.h>

#include <optional>

#include "core/tensor_map.h"
#include "device/cuda.h"

namespace lockstep {

/// Where the kernels of this test program run; empty if nowhere.
std::optional<at::Device> kernel_device();

/// A recorder for that device.
std::unique_ptr<Recorder> kernel_recorder();

class KernelTest : public ::testing::Test {
 protected:
  void SetUp() override {
    const auto found = kernel_device();
    if (!found) GTEST_SKIP() << "no GPU; emulated_kernel_tests runs this on the CPU";
    device = *found;
    at::manual_seed(0);
  }

  at::Device device = at::kCPU;
};

/// The L2 norm of the difference over that of `expected`; NaN if either has one.
inline double relative_error(const Tensor& actual, const Tensor& expected) {
  const Tensor wide = expected.to(at::kCPU, at::kDouble);
  return ((actual.to(at::kCPU, at::kDouble) - wide).norm() / wide.norm().clamp_min(1e-300)).item<double>();
}

}  // namespace lockstep
