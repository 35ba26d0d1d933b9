#include "device/arena.h"

#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/alloc_cpu.h>
#include <sys/mman.h>

#include <bit>

namespace lockstep {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

size_t rounded_up(size_t bytes, size_t multiple) { return (bytes + multiple - 1) / multiple * multiple; }

thread_local bool uses_arena = false;

/// LibTorch's CPU allocator, with large tensors taken from the arena. Each block starts with a header of one cache
/// line, which holds the block's size, or 0 if the block came from the default allocator.
class TensorAllocator : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    if (bytes == 0) return {nullptr, at::kCPU};

    const bool from_arena = uses_arena && bytes >= kMinBytes;
    size_t size = from_arena ? rounded_up(kHeaderBytes + bytes, kHeaderBytes) : 0;
    std::byte* block = size > 0 ? arena().take(size) : nullptr;
    if (block == nullptr) {
      // The default allocator also reports a lack of memory with LibTorch's own error.
      size = 0;
      block = static_cast<std::byte*>(c10::alloc_cpu(kHeaderBytes + bytes));
    }

    *reinterpret_cast<size_t*>(block) = size;
    return {block + kHeaderBytes, block + kHeaderBytes, release, at::kCPU};
  }

  [[nodiscard]] c10::DeleterFnPtr raw_deleter() const override { return release; }
  void copy_data(void* to, const void* from, size_t bytes) const override { default_copy_data(to, from, bytes); }

 private:
  static constexpr size_t kHeaderBytes = 64;
  static constexpr size_t kMinBytes = size_t{32} << 10;

  static Arena& arena() {
    static auto* const kArena = new Arena;  // Never destroyed, since static tensors may outlive it.
    return *kArena;
  }

  static void release(void* data) {
    if (data == nullptr) return;

    std::byte* block = static_cast<std::byte*>(data) - kHeaderBytes;
    const size_t size = *reinterpret_cast<size_t*>(block);
    if (size > 0) {
      arena().give_back(block, size);
    } else {
      c10::free_cpu(block);
    }
  }
};

}  // namespace

std::byte* Arena::take(size_t bytes) {
  const std::scoped_lock lock(mutex_);

  // Find the smallest gap that holds the block.
  auto gap = gaps_by_size_.lower_bound({bytes, nullptr});
  while (gap == gaps_by_size_.end()) {
    if (!grow(bytes)) return nullptr;
    gap = gaps_by_size_.lower_bound({bytes, nullptr});
  }

  const auto [size, start] = *gap;
  remove_gap(gaps_by_address_.find(start));
  if (size > bytes) add_gap(start + bytes, size - bytes);
  return start;
}

void Arena::give_back(std::byte* block, size_t bytes) {
  const std::scoped_lock lock(mutex_);
  add_gap(block, bytes);
}

// Linux hands out addresses from the top down, so the arena asks for addresses far below those and grows upwards in one
// piece. If it is given other addresses, they become a separate gap. Pages cost nothing until they are touched.
bool Arena::grow(size_t bytes) {
  constexpr uintptr_t kFirstAddress = uintptr_t{1} << 44;
  const size_t size = rounded_up(bytes, kHugePage);
  void* const wanted = end_ != nullptr ? end_ : std::bit_cast<void*>(kFirstAddress);

  void* const start = ::mmap(wanted, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return false;
  ::madvise(start, size, MADV_HUGEPAGE);

  end_ = static_cast<std::byte*>(start) + size;
  reserved_ += size;
  add_gap(static_cast<std::byte*>(start), size);
  return true;
}

void Arena::add_gap(std::byte* start, size_t bytes) {
  // Merge with the gap that starts where this one ends.
  if (const auto next = gaps_by_address_.find(start + bytes); next != gaps_by_address_.end()) {
    bytes += next->second;
    remove_gap(next);
  }

  // Merge with the gap that ends where this one starts.
  if (auto before = gaps_by_address_.lower_bound(start); before != gaps_by_address_.begin()) {
    --before;
    if (before->first + before->second == start) {
      start = before->first;
      bytes += before->second;
      remove_gap(before);
    }
  }

  gaps_by_address_.emplace(start, bytes);
  gaps_by_size_.emplace(bytes, start);
}

void Arena::remove_gap(std::map<std::byte*, size_t>::iterator gap) {
  gaps_by_size_.erase({gap->second, gap->first});
  gaps_by_address_.erase(gap);
}

void use_arena_for_tensors() {
  static auto* const kAllocator = new TensorAllocator;
  c10::SetCPUAllocator(kAllocator, /*priority=*/1);
  uses_arena = true;
}

}  // namespace lockstep
