// Launches a CUDA kernel and checks that it started. Every kernel starts through `launch`, so that the tests can put a
// CPU emulation of this file in its place.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <stdexcept>
#include <string>

namespace lockstep::kernels {

template <auto kKernel, class... Arguments>
void launch(dim3 grid, int threads, void* stream, Arguments... arguments) {
  kKernel<<<grid, threads, 0, static_cast<cudaStream_t>(stream)>>>(arguments...);
  if (const cudaError_t error = cudaGetLastError(); error != cudaSuccess) {
    throw std::runtime_error(std::string("a kernel did not start: ") + cudaGetErrorString(error));
  }
}

}  // namespace lockstep::kernels
