#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/Store.hpp>

#include <chrono>

namespace lockstep {

/// The build links nccl.cpp or no_nccl.cpp.
c10::intrusive_ptr<c10d::Backend> make_nccl(const c10::intrusive_ptr<c10d::Store>& store, int rank, int ranks,
                                            std::chrono::milliseconds timeout);

/// As in "2.28.9"; or "none".
std::string nccl_release();

}  // namespace lockstep
