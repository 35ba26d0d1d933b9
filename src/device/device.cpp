#include "device/device.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/DeviceAccelerator.h>
#include <ATen/Parallel.h>
#include <c10/core/StreamGuard.h>
#include <unistd.h>

#include <fstream>

#include "core/console.h"
#include "core/error.h"

namespace lockstep {

DeviceInfo describe_cpu() {
  DeviceInfo info{.name = "CPU", .memory_bytes = ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE)};

  std::ifstream lines("/proc/cpuinfo");
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with("model name")) continue;
    info.name = line.substr(line.find(':') + 2);
    break;
  }
  return info;
}

std::string hidden_gpus_problem(const fs::path& pci_devices) {
  if (cuda::count() > 0 || std::getenv("CUDA_VISIBLE_DEVICES") != nullptr) return {};

  // In the PCI registers, vendor 0x10de is NVIDIA and class 0x03 is a display controller.
  const auto is_nvidia_gpu = [](const fs::directory_entry& entry) {
    std::string vendor, kind;
    std::ifstream(entry.path() / "vendor") >> vendor;
    std::ifstream(entry.path() / "class") >> kind;
    return vendor == "0x10de" && kind.starts_with("0x03");
  };

  std::error_code no_bus;
  if (std::ranges::none_of(fs::directory_iterator(pci_devices, no_bus), is_nvidia_gpu)) return {};

  if (cuda::release() == "none") {
    return "this machine has an NVIDIA GPU, but lockstep was built against a torch without CUDA. Install it again with "
           "one for CUDA";
  }

  return "this machine has an NVIDIA GPU that CUDA does not see. Install its driver; or in a container or a Slurm job, "
         "ask for it with --gpus";
}

bool Device::means_cuda(const std::string& choice) {
  if (choice == "cpu") return false;
  if (const std::string problem = cuda::driver_problem(); !problem.empty()) {
    throw InputError("{}, or pass --device cpu", problem);
  }
  return choice == "cuda" || cuda::count() > 0;
}

Device::Device(const std::string& choice, int64_t local_rank) {
  const bool on_gpu = means_cuda(choice);
  const std::string hidden = choice == "cpu" ? "" : hidden_gpus_problem();
  if (!on_gpu) {
    if (!hidden.empty()) warn("using the CPU, although {}. With --device cpu this is not said", hidden);
    info_ = describe_cpu();
    return;
  }

  if (!hidden.empty()) throw InputError("{}", hidden);
  if (local_rank >= cuda::count()) {
    throw InputError("{} GPUs are visible, and each rank needs its own; lower --ranks or pass --device cpu",
                     cuda::count());
  }

  device_ = at::Device(at::kCUDA, static_cast<at::DeviceIndex>(local_rank));
  if (const std::string problem = cuda::device_problem(device_); !problem.empty()) {
    throw InputError("{}, or pass --device cpu", problem);
  }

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
  context.setDeterministicAlgorithms(deterministic, /*warn_only=*/false);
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

void seed_generators(at::Device device, uint64_t key) {
  // A user's module may draw on the host, whatever the device.
  for (at::Generator each : {at::globalContext().defaultGenerator(device), at::detail::getDefaultCPUGenerator()}) {
    const std::scoped_lock lock(each.mutex());
    each.set_current_seed(key);
  }
}

Download::Download(const Tensor& tensor)
    : host_(at::empty(tensor.sizes(), tensor.options().device(at::kCPU).pinned_memory(tensor.is_cuda()))) {
  host_.copy_(tensor, /*non_blocking=*/true);
  if (tensor.is_cuda()) {
    arrived_.emplace(at::kCUDA);
    arrived_->record(at::accelerator::getCurrentStream(tensor.device().index()));
  }
}

const Tensor& Download::get() const {
  if (arrived_) arrived_->synchronize();
  return host_;
}

}  // namespace lockstep
