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

class Arena {
 public:
  /// Null if the system has no more. `bytes` is a multiple of the alignment that is wanted.
  std::byte* take(size_t bytes);

  /// Any thread may call this.
  void give_back(std::byte* block, size_t bytes);

  /// All that it has taken from the system, which it keeps.
  [[nodiscard]] size_t reserved_bytes() const { return reserved_; }

 private:
  bool grow(size_t bytes);
  void add_gap(std::byte* start, size_t bytes);
  void remove_gap(std::map<std::byte*, size_t>::iterator gap);

  std::mutex mutex_;
  std::map<std::byte*, size_t> gaps_by_place_;
  std::set<std::pair<size_t, std::byte*>> gaps_by_size_;
  std::byte* end_ = nullptr;
  size_t reserved_ = 0;
};

/// From now on, the large tensors that this thread makes come from one arena.
void use_arena_for_tensors();

}  // namespace lockstep
