#include "device/device.h"

#include <ATen/DeviceAccelerator.h>
#include <ATen/Parallel.h>
#include <c10/core/StreamGuard.h>
#include <unistd.h>

#include <fstream>

#include "core/error.h"

namespace lockstep {
namespace {

DeviceInfo describe_cpu() {
  DeviceInfo info{"CPU", ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE)};
  std::ifstream lines("/proc/cpuinfo");
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with("model name")) continue;
    info.name = line.substr(line.find(':') + 2);
    break;
  }
  return info;
}

}  // namespace

bool Device::means_cuda(const std::string& choice) {
  return choice == "cuda" || (choice == "auto" && cuda::count() > 0);
}

Device::Device(const std::string& choice, int64_t local_rank) {
  if (!means_cuda(choice)) {
    info_ = describe_cpu();
    return;
  }
  if (local_rank >= cuda::count()) {
    throw InputError("{} GPUs are visible, and each rank needs its own; lower --ranks or pass --device cpu",
                     cuda::count());
  }
  device_ = at::Device(at::kCUDA, static_cast<at::DeviceIndex>(local_rank));
  streams_ = cuda::start(device_);
  info_ = cuda::describe(device_);
}

void Device::configure(int64_t threads, bool deterministic) const {
  at::set_num_threads(static_cast<int>(threads));
  if (!is_cuda()) return;  // With a given thread count, the CPU operators that we use repeat exactly.
  at::Context& context = at::globalContext();
  context.setAllowTF32CuDNN(false);  // fp32 means fp32; bf16 is there for speed.
  context.setBenchmarkCuDNN(!deterministic);
  context.setDeterministicCuDNN(deterministic);
  context.setDeterministicAlgorithms(deterministic, false);
  context.setDeterministicFillUninitializedMemory(false);
}

TensorMap Device::upload(TensorMap tensors) const {
  if (!streams_) return tensors;
  const c10::StreamGuard on_copy_stream(streams_->copy);
  for (auto& [name, tensor] : tensors) {
    tensor = tensor.pin_memory().to(device_, /*non_blocking=*/true);
    tensor.record_stream(streams_->compute);
  }
  streams_->copy.synchronize();
  return tensors;
}

void Device::send(const Tensor& values, const Tensor& target) const {
  const Tensor converted = values.to(target.scalar_type());
  target.copy_(is_cuda() ? converted.pin_memory() : converted, /*non_blocking=*/true);
}

void Device::seed(uint64_t key) const {
  at::Generator generator = at::globalContext().defaultGenerator(device_);
  const std::scoped_lock lock(generator.mutex());
  generator.set_current_seed(key);
}

Download::Download(const Tensor& tensor)
    : host_(at::empty(tensor.sizes(), tensor.options().device(at::kCPU).pinned_memory(tensor.is_cuda()))) {
  host_.copy_(tensor, /*non_blocking=*/true);
  if (tensor.is_cuda()) arrived_.emplace(at::kCUDA).record(at::accelerator::getCurrentStream(tensor.device().index()));
}

const Tensor& Download::get() const {
  if (arrived_) arrived_->synchronize();
  return host_;
}

}  // namespace lockstep
