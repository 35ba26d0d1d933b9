// The stand-in for nccl.cpp in builds without CUDA.
#include "core/error.h"
#include "distributed/nccl.h"

namespace lockstep {

c10::intrusive_ptr<c10d::Backend> make_nccl(const c10::intrusive_ptr<c10d::Store>&, int, int, at::Device,
                                            std::chrono::milliseconds) {
  throw InputError("this lockstep was built against a torch without NCCL");
}

std::string nccl_release() { return "none"; }

}  // namespace lockstep
