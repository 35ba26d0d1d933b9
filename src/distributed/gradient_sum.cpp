#include "distributed/gradient_sum.h"

#include <algorithm>

namespace lockstep {

GradientSum::GradientSum(Group& group, const Options& options) : group_(group), options_(options) {
  // The vector is padded, so that it divides into one shard of equal size per rank.
  const int64_t ranks = group.size();
  const int64_t shard_size = (options.size + ranks - 1) / ranks;
  contribution_ = at::zeros(ranks * shard_size, options.tensors);

  const bool can_sum_in_place = options.rounds <= 1 && (!options.ordered || group.alone());
  total_ = can_sum_in_place ? contribution_ : at::zeros_like(contribution_);

  for (const Slice& slice : options.slices) end_of_slices_ = std::max(end_of_slices_, slice.end);

  if (options.ordered && group.alone()) {
    received_ = contribution_.view({ranks, shard_size});
    shard_sum_ = total_;
  } else if (options.ordered) {
    received_ = at::empty_like(contribution_).view({ranks, shard_size});
    shard_sum_ = at::empty(shard_size, options.tensors);
  } else if (!group.alone()) {
    if (options.wire_type) wire_ = at::empty(end_of_slices_, options.tensors.dtype(options.wire_type));
    if (total_.is_cuda()) std::generate_n(std::back_inserter(milestones_), options.slices.size(), cuda::make_milestone);
  }
}

// A CUDA graph must hold no collective, because ranks capture at different steps. So on a GPU this only records a
// milestone. The host runs ahead of the GPU, and `add_fast` queues the collective behind that milestone.
void GradientSum::written(size_t slice) {
  if (options_.ordered || group_.alone()) return;

  if (total_.is_cuda()) {
    milestones_[slice].pass();
  } else if (is_last_round()) {
    send(options_.slices[slice], /*compress=*/wire_.defined());
  }
}

void GradientSum::add() {
  if (options_.ordered) {
    add_ordered();
  } else {
    add_fast();
  }
}

// Each rank receives its own shard of every rank's contribution, and adds these in the order of the micro-batches.
// After the last round the ranks exchange their finished shards.
void GradientSum::add_ordered() {
  if (!group_.alone()) group_.all_to_all(received_, contribution_.view_as(received_));

  const std::vector<Tensor> rows = received_.unbind();
  for (size_t rank = 0; rank < rows.size(); ++rank) {
    if (round_ == 0 && rank == 0) {
      shard_sum_.copy_(rows[rank]);  // With one rank and one round, these are the same memory.
    } else {
      shard_sum_ += rows[rank];
    }
  }

  if (is_last_round() && !group_.alone()) group_.all_gather(total_, shard_sum_);
}

// Each rank accumulates its own rounds, and the last round ends with an all-reduce.
void GradientSum::add_fast() {
  if (!is_last_round() || group_.alone()) {
    accumulate_locally();
    return;
  }

  // On the CPU there are no milestones, and `written` has sent the slices already.
  for (size_t i = 0; i < milestones_.size(); ++i) {
    milestones_[i].then([&] { send(options_.slices[i], /*compress=*/wire_.defined()); });
  }
  send({.begin = end_of_slices_, .end = total_.numel()}, /*compress=*/false);

  for (const auto& wait : waits_) wait();
  waits_.clear();

  if (wire_.defined()) total_.slice(/*dim=*/0, /*start=*/0, end_of_slices_).copy_(wire_);
}

void GradientSum::accumulate_locally() {
  if (options_.rounds <= 1) return;  // The total and the contribution are then the same memory.

  if (round_ == 0) {
    total_.copy_(contribution_);
  } else {
    total_.add_(contribution_);
  }
}

/// Adds the last round's part of one slice to the total, and starts its all-reduce.
void GradientSum::send(const Slice& slice, bool compress) {
  const auto part = [&](const Tensor& vector) { return vector.slice(/*dim=*/0, slice.begin, slice.end); };
  if (options_.rounds > 1) part(total_).add_(part(contribution_));

  const Tensor payload = compress ? part(wire_).copy_(part(total_)) : part(total_);
  waits_.push_back(group_.start_all_reduce(payload));
}

}  // namespace lockstep
