// The CPU or the GPU that a rank computes on. `Device` gives the layers above one interface to both.
#pragma once

#include <c10/core/Event.h>

#include <optional>
#include <string>

#include "core/files.h"
#include "core/tensor_map.h"
#include "device/cuda.h"

namespace lockstep {

/// Seeds the default generators of this device and of the host.
void seed_generators(at::Device device, uint64_t key);

DeviceInfo describe_cpu();

/// Says why CUDA does not see this machine's NVIDIA GPUs, and what to do. The result is empty if CUDA sees a GPU, if
/// the machine has none, or if CUDA_VISIBLE_DEVICES is set.
std::string hidden_gpus_problem(const fs::path& pci_devices = "/sys/bus/pci/devices");

class Device {
 public:
  /// `choice` is auto, cpu or cuda. On CUDA this takes GPU `local_rank`, and gives this thread a stream that can be
  /// captured.
  Device(const std::string& choice, int64_t local_rank);

  /// Whether `choice` selects CUDA on this machine. Unless `choice` is cpu, this throws if the driver cannot use its
  /// GPUs.
  static bool means_cuda(const std::string& choice);

  [[nodiscard]] at::Device get() const { return device_; }
  [[nodiscard]] bool is_cuda() const { return device_.is_cuda(); }
  [[nodiscard]] std::string kind() const { return is_cuda() ? "cuda" : "cpu"; }
  [[nodiscard]] const DeviceInfo& info() const { return info_; }
  [[nodiscard]] const std::string& name() const { return info_.name; }
  [[nodiscard]] int64_t memory_bytes() const { return info_.memory_bytes; }
  [[nodiscard]] bool has_fast_bf16() const { return info_.has_fast_bf16; }

  /// Sets LibTorch's thread count and its choice of algorithms, for the whole process.
  void configure(int64_t threads, bool deterministic) const;

  /// Copies host tensors to this device through pinned memory, on the copy stream. The loader's threads call it.
  [[nodiscard]] TensorMap upload(TensorMap tensors) const;

  /// Copies a few host values into `target` without waiting for the device.
  void send(const Tensor& values, const Tensor& target) const;

  /// Waits for all work that has been queued on the compute stream.
  void synchronize() const {
    if (streams_) streams_->compute.synchronize();
  }

  /// Seeds the generators that dropout and other random operators use. A captured graph reads the seed at each replay.
  void seed(uint64_t key) const { seed_generators(device_, key); }

  /// The default generator of this device, which `seed` sets.
  [[nodiscard]] at::Generator generator() const { return at::globalContext().defaultGenerator(device_); }

 private:
  at::Device device_ = at::kCPU;
  DeviceInfo info_;
  std::optional<cuda::Streams> streams_;
};

/// A copy of a tensor on its way to the host, so that the host can read it later without draining the device.
class Download {
 public:
  explicit Download(const Tensor& tensor);

  /// Returns the host tensor. It waits for this copy, but not for work that was queued later.
  [[nodiscard]] const Tensor& get() const;

 private:
  Tensor host_;
  std::optional<c10::Event> arrived_;
};

}  // namespace lockstep
