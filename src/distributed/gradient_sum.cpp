#include "distributed/gradient_sum.h"

namespace lockstep {

GradientSum::GradientSum(Group& group, const Options& options) : group_(group), options_(options) {
  const int64_t ranks = group.size(), slice = (options.size + ranks - 1) / ranks;
  contribution_ = at::zeros(ranks * slice, options.tensors);
  total_ = options.ordered || options.rounds > 1 ? at::zeros_like(contribution_) : contribution_;
  if (options.ordered) {
    received_ = (group.alone() ? contribution_ : at::empty_like(contribution_)).view({ranks, slice});
    slice_ = group.alone() ? total_ : at::empty(slice, options.tensors);
  } else if (options.wire_type && !group.alone()) {
    wire_ = at::empty(options.compressed, options.tensors.dtype(options.wire_type));
  }
}

void GradientSum::add(int64_t round) { options_.ordered ? add_ordered(round) : add_fast(round); }

void GradientSum::add_ordered(int64_t round) {
  if (!group_.alone()) group_.all_to_all(received_, contribution_.view_as(received_));
  // A sum that starts from +0 is never -0, so the zeros of an idle rank change no bit of it.
  if (round == 0) slice_.zero_();
  for (const Tensor& row : received_.unbind()) slice_ += row;
  if (round + 1 == options_.rounds && !group_.alone()) group_.all_gather(total_, slice_);
}

void GradientSum::add_fast(int64_t round) {
  if (options_.rounds > 1) round == 0 ? total_.copy_(contribution_) : total_.add_(contribution_);
  if (round + 1 < options_.rounds) return;
  if (!wire_.defined()) {
    group_.all_reduce(total_);
    return;
  }
  const Tensor head = total_.slice(0, 0, options_.compressed);
  group_.all_reduce(wire_.copy_(head));
  group_.all_reduce(total_.slice(0, options_.compressed));
  head.copy_(wire_);
}

}  // namespace lockstep
