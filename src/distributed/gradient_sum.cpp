#include "distributed/gradient_sum.h"

#include <ranges>

namespace lockstep {

GradientSum::GradientSum(Group& group, const Options& options) : group_(group), options_(options) {
  const int64_t ranks = group.size(), slice = (options.size + ranks - 1) / ranks;
  contribution_ = at::zeros(ranks * slice, options.tensors);
  total_ = options.rounds > 1 || (options.ordered && !group.alone()) ? at::zeros_like(contribution_) : contribution_;
  for (const Slice& each : options.slices) sliced_ = std::max(sliced_, each.end);
  if (options.ordered) {
    received_ = (group.alone() ? contribution_ : at::empty_like(contribution_)).view({ranks, slice});
    slice_ = group.alone() ? total_ : at::empty(slice, options.tensors);
  } else if (!group.alone()) {
    if (options.wire_type) wire_ = at::empty(sliced_, options.tensors.dtype(options.wire_type));
    if (total_.is_cuda()) std::generate_n(std::back_inserter(milestones_), options.slices.size(), cuda::make_milestone);
  }
}

// A graph holds no collective, since ranks capture at different steps. It only marks the place, and the host, which is
// ahead, queues the collective behind that mark.
void GradientSum::written(size_t slice) {
  if (options_.ordered || group_.alone()) return;
  if (total_.is_cuda()) {
    milestones_[slice].pass();
  } else if (is_last_round()) {
    send(options_.slices[slice], wire_.defined());
  }
}

void GradientSum::add() { options_.ordered ? add_ordered() : add_fast(); }

void GradientSum::add_ordered() {
  if (!group_.alone()) group_.all_to_all(received_, contribution_.view_as(received_));
  const std::vector<Tensor> rows = received_.unbind();
  if (round_ == 0) slice_.copy_(rows[0]);  // With one rank and one round these are the same memory.
  for (const Tensor& row : rows | std::views::drop(round_ == 0 ? 1 : 0)) slice_ += row;
  if (is_last_round() && !group_.alone()) group_.all_gather(total_, slice_);
}

void GradientSum::add_fast() {
  if (!is_last_round() || group_.alone()) {
    if (options_.rounds > 1) round_ == 0 ? total_.copy_(contribution_) : total_.add_(contribution_);
    return;
  }
  for (size_t i = 0; i < milestones_.size(); ++i)
    milestones_[i].then([&] { send(options_.slices[i], wire_.defined()); });
  send({sliced_, total_.numel()}, /*compress=*/false);
  for (const auto& wait : std::exchange(waits_, {})) wait();
  if (wire_.defined()) total_.slice(0, 0, sliced_).copy_(wire_);
}

void GradientSum::send(const Slice& slice, bool compress) {
  const auto part = [&](const Tensor& vector) { return vector.slice(0, slice.begin, slice.end); };
  if (options_.rounds > 1) part(total_).add_(part(contribution_));
  waits_.push_back(group_.start_all_reduce(compress ? part(wire_).copy_(part(total_)) : part(total_)));
}

}  // namespace lockstep
