// Access to NCCL. The build links nccl.cpp if torch has NCCL, and otherwise its stand-in, no_nccl.cpp.
#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/Store.hpp>

#include <chrono>

namespace lockstep {

/// Creates the process group for CUDA tensors. The stand-in throws an InputError.
c10::intrusive_ptr<c10d::Backend> make_nccl(const c10::intrusive_ptr<c10d::Store>& store, int rank, int ranks,
                                            at::Device device, std::chrono::milliseconds timeout);

/// Returns NCCL's version, such as "2.28.9", or "none".
std::string nccl_release();

}  // namespace lockstep
