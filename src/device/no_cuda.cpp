#include "core/error.h"
#include "device/cuda.h"

namespace lockstep::cuda {
namespace {

[[noreturn]] void missing() { throw InputError("this lockstep was built against a torch without CUDA"); }

}  // namespace

std::string release() { return "none"; }
int64_t count() { return 0; }
DeviceInfo describe(c10::Device) { missing(); }
Streams start(c10::Device) { missing(); }
void* current_stream(c10::Device) { return nullptr; }
std::shared_ptr<void> nvtx_range(const std::string&) { return nullptr; }
Milestone make_milestone() { missing(); }
int64_t peak_bytes(c10::Device) { missing(); }
Recorder make_recorder() { missing(); }

}  // namespace lockstep::cuda
