#pragma once

#include <functional>
#include <vector>

#include "distributed/gradient_sum.h"
#include "job/job.h"

namespace lockstep {

/// Cuts the parameters into slices of at least `train.slice_size`, in the order in which a backward pass is likely to
/// finish them. It depends on the model alone, so all ranks agree.
std::vector<GradientSum::Slice> slice_gradients(const Job& job);

/// Writes the gradients of a loss into a flat vector, a slice at a time.
class BackwardPass {
 public:
  /// `written` is told the number of each slice, in order, while the pass goes on.
  BackwardPass(const Job& job, const Tensor& vector, const std::vector<GradientSum::Slice>& slices,
               std::function<void(size_t)> written);
  BackwardPass(const BackwardPass&) = delete;
  BackwardPass& operator=(const BackwardPass&) = delete;
  ~BackwardPass();

  /// Whether the parameters that thaw are left out.
  void set_frozen(bool frozen);

  /// Of the sum of `terms`, times `scale` if that is defined.
  void run(const Tensor& terms, const Tensor& scale);

 private:
  struct Entry {
    Tensor parameter, slot;
    bool thaws;
    Tensor gradient;  // Once it has arrived.
    std::optional<unsigned> hook;
  };

  void write_slices(bool finished);

  std::vector<std::vector<Entry>> slices_;
  std::function<void(size_t)> written_;
  size_t next_;
  Tensor one_;
};

}  // namespace lockstep
