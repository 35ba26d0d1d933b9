// Device memory, pinned memory, and copies between them.
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <map>

#include "hollow_gpu/gpu.h"

namespace hollow {
namespace {

constexpr size_t kAddressSpace = size_t{1} << 40;

struct Memory {
  Memory() {
    if (::ftruncate(file, kAddressSpace) != 0) std::abort();
    const auto map = [&](int protection) {
      return static_cast<char*>(::mmap(nullptr, kAddressSpace, protection, MAP_SHARED | MAP_NORESERVE, file, 0));
    };
    visible = map(PROT_NONE);
    backing = map(PROT_READ | PROT_WRITE);
  }

  int file = ::memfd_create("hollow-gpu", MFD_CLOEXEC);
  char *visible, *backing;  // Two views of the same bytes. cudaMalloc hands out the first.
  size_t next = 0, in_use = 0;
  std::map<const char*, size_t> blocks, pinned;
  std::map<const void*, std::string> small_uploads;
};

Memory& memory() {
  static Memory& instance = *new Memory;
  return instance;
}

bool on_device(const void* address) {
  return address >= memory().visible && address < memory().visible + kAddressSpace;
}

bool is_pinned(const void* address) {
  const auto after = memory().pinned.upper_bound(static_cast<const char*>(address));
  return after != memory().pinned.begin() && address < std::prev(after)->first + std::prev(after)->second;
}

/// The host then reads zeros, but for the small tables that it has sent itself, such as the sizes of images.
void copy_without_computing(void* to, const void* from, size_t bytes) {
  constexpr size_t kLargestKept = 1024;
  if (!on_device(from) && bytes <= kLargestKept)
    memory().small_uploads[to].assign(static_cast<const char*>(from), bytes);
  if (on_device(to)) return;

  std::memset(to, 0, bytes);
  const std::string& sent = memory().small_uploads[from];
  if (sent.size() == bytes && !is_pinned(to)) sent.copy(static_cast<char*>(to), bytes);
}

}  // namespace

char* readable(const void* address) {
  char* bytes = static_cast<char*>(const_cast<void*>(address));
  return on_device(address) ? memory().backing + (bytes - memory().visible) : bytes;
}

void with_device_memory_open(const std::function<void()>& work) {
  ::mprotect(memory().visible, kAddressSpace, PROT_READ | PROT_WRITE);
  work();
  ::mprotect(memory().visible, kAddressSpace, PROT_NONE);
}

extern "C" {

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  const auto locked = lock();
  *total = settings().memory;
  *free = *total - memory().in_use;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** address, size_t bytes) {
  constexpr size_t kGranule = 1 << 20, kMostSpoilt = 2 << 20;
  const auto locked = lock();
  if (const cudaError_t error = blocking_call("cudaMalloc")) return error;
  if (memory().in_use + bytes > settings().memory) return fail(cudaErrorMemoryAllocation);

  *address = memory().visible + memory().next;
  memory().blocks[memory().visible + memory().next] = bytes;
  memory().next += (bytes + kGranule - 1) / kGranule * kGranule;
  memory().in_use += bytes;
  note("memory " + std::to_string(memory().in_use));

  // These bytes are NaN in every type of float, so that reading what was never written shows.
  if (settings().computes) std::memset(readable(*address), 0xff, std::min(bytes, kMostSpoilt));
  return cudaSuccess;
}

cudaError_t cudaFree(void* address) {
  const auto locked = lock();
  if (const auto block = memory().blocks.extract(static_cast<char*>(address))) {
    memory().in_use -= block.mapped();
    ::madvise(readable(address), block.mapped(), MADV_REMOVE);
    // Mapping it afresh drops its page tables, which each `mprotect` would walk.
    if (::mmap(address, block.mapped(), PROT_NONE, MAP_SHARED | MAP_NORESERVE | MAP_FIXED, memory().file,
               block.key() - memory().visible) != address)
      std::abort();
  }
  return drain("cudaFree");
}

cudaError_t cudaHostAlloc(void** address, size_t bytes, unsigned) {
  constexpr size_t kPage = 4096;
  const auto locked = lock();
  *address = std::aligned_alloc(kPage, (bytes + kPage - 1) / kPage * kPage);
  memory().pinned[static_cast<char*>(*address)] = bytes;
  return blocking_call("cudaHostAlloc");
}

cudaError_t cudaFreeHost(void* address) {
  const auto locked = lock();
  memory().pinned.erase(static_cast<char*>(address));
  std::free(address);
  return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address) {
  const auto locked = lock();
  *attributes = {.type = is_pinned(address) ? cudaMemoryTypeHost : cudaMemoryTypeUnregistered};
  if (on_device(address)) attributes->type = cudaMemoryTypeDevice;
  return cudaGetDevice(&attributes->device);  // Each rank uses one.
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind, cudaStream_t stream) {
  const auto locked = lock();
  const auto is_pageable = [](const void* address) { return !on_device(address) && !is_pinned(address); };
  if (is_pageable(to) || is_pageable(from)) {
    if (const cudaError_t error = drain("a copy of pageable memory")) return error;
  }

  const char* name = on_device(from) ? "copy on device" : "copy to device";
  if (!on_device(to)) name = "copy to host";
  if (!on_device(from)) note("upload " + std::to_string(bytes));
  if (!settings().computes) return enqueue(stream, {name, [=] { copy_without_computing(to, from, bytes); }});

  const auto copy = [=] { std::memmove(readable(to), readable(from), bytes); };
  return enqueue(stream, {name, on_device(to) && inside_operator ? std::function<void()>() : copy});
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  if (const cudaError_t error = drain("cudaMemcpy")) return error;
  return cudaMemcpyAsync(to, from, bytes, kind, nullptr);
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  const auto fill = [=] { std::memset(readable(to), value, bytes); };
  return enqueue(stream, {"memset", settings().computes && !inside_operator ? fill : std::function<void()>()});
}

}  // extern "C"
}  // namespace hollow
