// The stand-in for device/cuda.h in a build against a torch without CUDA. It reports no GPUs, and throws if one is
// used.
#include "core/error.h"
#include "device/cuda.h"

namespace lockstep::cuda {
namespace {

[[noreturn]] void missing() { throw InputError("this lockstep was built against a torch without CUDA"); }

}  // namespace

std::string release() { return "none"; }
std::string driver_release() { return "none"; }
std::string driver_problem() { return {}; }
std::string device_problem(c10::Device) { missing(); }
std::string compiler_problem() { return {}; }
int64_t count() { return 0; }
DeviceInfo describe(c10::Device) { missing(); }
Streams start(c10::Device) { missing(); }
bool has_started() { return false; }
std::optional<c10::Stream> side_stream(c10::Device) { return std::nullopt; }
bool is_on_side_stream(c10::Device) { return false; }
void* current_stream(c10::Device) { return nullptr; }
std::shared_ptr<void> nvtx_range(const std::string&) { return nullptr; }
Milestone make_milestone() { missing(); }
int64_t peak_bytes(c10::Device) { missing(); }
int64_t failed_allocations(c10::Device) { missing(); }
void release_cache(c10::Device) { missing(); }
bool has_crashed() { return false; }
std::unique_ptr<Recorder> make_recorder() { missing(); }

}  // namespace lockstep::cuda
