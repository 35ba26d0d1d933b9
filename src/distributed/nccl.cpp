#include "distributed/nccl.h"

#include <torch/csrc/distributed/c10d/NCCLUtils.hpp>

// Newer releases of torch have replaced their NCCL back end, and the new one connects when it is bound to a GPU.
#if __has_include(<torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>)
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>
using NcclBackend = c10d::ProcessGroupNCCL;
constexpr bool kNcclConnectsWhenBound = false;
#else
#include <torch/csrc/distributed/c10d/nccl2/ProcessGroupNCCL.hpp>
using NcclBackend = c10d::nccl2::ProcessGroupNCCL;
constexpr bool kNcclConnectsWhenBound = true;
#endif

namespace lockstep {

c10::intrusive_ptr<c10d::Backend> make_nccl(const c10::intrusive_ptr<c10d::Store>& store, int rank, int ranks,
                                            at::Device device, std::chrono::milliseconds timeout) {
  const auto options = NcclBackend::Options::create();
  options->timeout = timeout;
  auto backend = c10::make_intrusive<NcclBackend>(store, rank, ranks, options);
  if (kNcclConnectsWhenBound) backend->setBoundDeviceId(device);
  return backend;
}

std::string nccl_release() { return c10d::getNcclVersion(); }

}  // namespace lockstep
