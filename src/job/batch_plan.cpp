#include "job/batch_plan.h"

#include <algorithm>

namespace lockstep {

BatchPlan::BatchPlan(const Request& request, const BatchShapes& shapes) : request_(request) {
  const int64_t pieces = request.shared ? request.ranks : 1;
  for (int64_t left = request.batch_size; left > 0; left -= request.micro_batch_size) {
    const std::vector<int64_t> sizes = shapes.variants(std::min(left, request.micro_batch_size));
    starts_.resize(sizes.size(), {0});

    for (size_t variant = 0; variant < sizes.size(); ++variant) {
      const int64_t start = starts_[variant].back();
      for (int64_t piece = 1; piece <= pieces; ++piece)
        starts_[variant].push_back(start + (sizes[variant] * piece + pieces - 1) / pieces);
    }
  }
}

StepSizes BatchPlan::step_sizes() const {
  std::vector<int64_t> sizes(starts_.size());
  std::ranges::transform(starts_, sizes.begin(), [](const auto& starts) { return starts.back(); });
  return StepSizes(sizes, request_.seed);
}

int64_t BatchPlan::smallest() const {
  int64_t least = INT64_MAX;
  for (int64_t variant = 0; variant < variants(); ++variant) {
    for (int64_t number = 0; number < micro_batches(); ++number) least = std::min(least, size_of(number, variant));
  }
  return least;
}

Pick BatchPlan::pick(SampleStream& stream, const Clock& clock, int64_t number) const {
  const int64_t variant = clock.sizes.variant(clock.step);
  Pick pick = stream.take(clock.position + starts_[variant][number], size_of(number, variant));
  pick.variant = variant;
  return pick;
}

Loader::Plan BatchPlan::from(SampleStream stream, Clock clock) const {
  return [plan = *this, stream = std::move(stream), clock = std::move(clock),
          round = int64_t{0}]() mutable -> std::optional<Pick> {
    if (!plan.number_in(round)) {
      round = 0;
      clock.advance();
    }

    const auto number = plan.number_in(round++);
    return number ? std::optional(plan.pick(stream, clock, *number)) : std::nullopt;
  };
}

}  // namespace lockstep
