// The backward pass of one micro-batch. It writes the gradients into the flat vector a slice at a time, so that a slice
// can set off for the other ranks while the pass goes on.
#pragma once

#include <functional>
#include <vector>

#include "distributed/gradient_sum.h"
#include "job/job.h"

namespace lockstep {

/// Cuts the parameters into slices of at least `train.slice_size`, in the order in which a backward pass is likely to
/// finish them. It depends on the model alone, so all ranks agree.
std::vector<GradientSum::Slice> slice_gradients(const Job& job);

class BackwardPass {
 public:
  /// `written` is told the number of each slice, in order, while the pass goes on.
  BackwardPass(const Job& job, const Tensor& vector, const std::vector<GradientSum::Slice>& slices,
               std::function<void(size_t)> written);
  BackwardPass(const BackwardPass&) = delete;
  BackwardPass& operator=(const BackwardPass&) = delete;
  ~BackwardPass();

  /// While this is set, the parameters that start frozen get no gradient.
  void set_frozen(bool frozen);

  /// Takes the gradients of the sum of `terms`, times `scale` if that is defined.
  void run(const Tensor& terms, const Tensor& scale);

 private:
  struct Entry {
    Tensor parameter, slot;
    bool starts_frozen;
    Tensor gradient;  // Once it has arrived.
    std::optional<unsigned> hook;
  };

  void write_slices(bool finished);

  std::vector<std::vector<Entry>> slices_;
  std::function<void(size_t)> written_;
  size_t next_;  // The first slice that has not been written.
  Tensor one_;
};

}  // namespace lockstep
