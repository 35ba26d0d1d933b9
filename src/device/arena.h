// Memory for large tensors on the CPU.
//
// A step asks for the same blocks in the same order every time. The arena gives each the smallest gap that holds it,
// and joins gaps as blocks come back, so the first step lays the memory out and the later ones find their places
// again: they take no page faults, and the peak is close to what is in use. malloc mixes these blocks with small ones
// that outlive them, and its heap goes on growing for several steps.
#pragma once

#include <cstddef>
#include <map>
#include <mutex>
#include <set>

namespace lockstep {

/// A best-fit allocator that never returns memory to the system. A gap is a free range of its memory.
class Arena {
 public:
  /// Returns a block of `bytes`, or null if the system has no more memory. `bytes` must be a multiple of the alignment
  /// that the caller wants.
  std::byte* take(size_t bytes);

  /// Frees a block that `take` returned. Any thread may call this.
  void give_back(std::byte* block, size_t bytes);

  /// The total that the arena has taken from the system.
  [[nodiscard]] size_t reserved_bytes() const { return reserved_; }

 private:
  bool grow(size_t bytes);
  void add_gap(std::byte* start, size_t bytes);
  void remove_gap(std::map<std::byte*, size_t>::iterator gap);

  std::mutex mutex_;
  std::map<std::byte*, size_t> gaps_by_address_;
  std::set<std::pair<size_t, std::byte*>> gaps_by_size_;
  std::byte* end_ = nullptr;
  size_t reserved_ = 0;
};

/// After this call, the large CPU tensors that this thread makes come from one shared arena.
void use_arena_for_tensors();

}  // namespace lockstep
