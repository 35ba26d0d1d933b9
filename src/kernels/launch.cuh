// What only a GPU can do: launch a kernel, and two of its own instructions. The tests put a CPU emulation of this file
// in its place, so every kernel starts through `launch`.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <stdexcept>
#include <string>

namespace lockstep::kernels {

/// 2 ^ x and 1 / x in one instruction each, to about 22 bits. Results below 1e-38 become 0.
__device__ inline float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

__device__ inline float fast_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

/// Launches a kernel and checks that it started.
template <auto kKernel, class... Arguments>
void launch(dim3 grid, int threads, void* stream, Arguments... arguments) {
  kKernel<<<grid, threads, 0, static_cast<cudaStream_t>(stream)>>>(arguments...);
  if (const cudaError_t error = cudaGetLastError(); error != cudaSuccess) {
    throw std::runtime_error(std::string("a kernel did not start: ") + cudaGetErrorString(error));
  }
}

}  // namespace lockstep::kernels
