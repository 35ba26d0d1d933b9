// The process group of a job, and its collectives. A single process is a group of one, and runs the same code.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/tensor_map.h"
#include "distributed/placement.h"

namespace lockstep {

/// Collectives over Gloo for host data and NCCL for CUDA tensors. Every rank must make the same calls in the same
/// order.
class Group {
 public:
  Group(const Placement& placement, at::Device device);
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  ~Group();

  [[nodiscard]] const Placement& placement() const { return placement_; }
  [[nodiscard]] int64_t rank() const { return placement_.rank; }
  [[nodiscard]] int64_t size() const { return placement_.ranks; }
  [[nodiscard]] bool is_first() const { return rank() == 0; }

  /// Whether no launcher started this process. A group of one that was launched has back ends, and is not alone.
  [[nodiscard]] bool alone() const { return !backends_; }

  /// Sums in place, in whatever order is fastest.
  void all_reduce(const Tensor& tensor);

  /// Starts an all-reduce, and returns a function that waits for it. The group must not be alone.
  std::function<void()> start_all_reduce(const Tensor& tensor);

  /// Row r of `received` becomes this rank's row of rank r's `sent`. The group must not be alone.
  void all_to_all(Tensor received, Tensor sent);

  /// Concatenates every rank's `part` into `whole`. The group must not be alone.
  void all_gather(Tensor whole, Tensor part);

  /// Returns every rank's bytes, in the order of the ranks. It waits for as long as the others are alive, since one may
  /// be indexing a dataset or working through a slide. The collectives of a step give up after half an hour.
  std::vector<std::string> gather_bytes(const std::string& bytes);

  /// Whether any rank passes true.
  bool any(bool mine) { return std::ranges::count(gather_bytes(mine ? "y" : ""), "y") > 0; }

  void barrier() { gather_bytes(""); }

 private:
  struct Backends;

  Placement placement_;
  std::unique_ptr<Backends> backends_;
};

}  // namespace lockstep
