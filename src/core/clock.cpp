#include "core/clock.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "core/random.h"

namespace lockstep {
namespace {

int64_t samples_of(const Span& epochs, int64_t epoch_size) {
  return std::llround(epochs.amount * static_cast<double>(epoch_size));
}

}  // namespace

std::vector<int64_t> StepSizes::order_of(int64_t run) const {
  std::vector<int64_t> order(sizes_.size());
  std::iota(order.begin(), order.end(), 0);
  Random(seed_, Purpose::kSize, {run}).shuffle(order);
  return order;
}

int64_t StepSizes::variant(int64_t step) const {
  return order_of(step / std::ssize(sizes_))[step % std::ssize(sizes_)];
}

int64_t StepSizes::samples_in(int64_t steps) const {
  const int64_t runs = steps / std::ssize(sizes_);
  const std::vector<int64_t> order = order_of(runs);
  int64_t samples = runs * std::reduce(sizes_.begin(), sizes_.end());
  for (int64_t i = 0; i < steps % std::ssize(sizes_); ++i) samples += sizes_[order[i]];
  return samples;
}

int64_t StepSizes::steps_for(int64_t samples) const {
  int64_t steps = std::max<int64_t>(0, samples) / std::reduce(sizes_.begin(), sizes_.end()) * std::ssize(sizes_);
  while (samples_in(steps) < samples) ++steps;
  return steps;
}

int64_t Clock::steps_until(const Span& span) const {
  if (span.unit == Span::Unit::kSteps) return std::llround(span.amount);
  if (span.unit != Span::Unit::kEpochs) return std::numeric_limits<int64_t>::max();
  // A branch may have come here with other batches, so count from where it stands.
  return sizes.steps_for(samples_of(span, epoch_size) - position + sizes.samples_in(step));
}

int64_t Clock::periods(const Span& period) const {
  if (period.unit == Span::Unit::kSteps) return step / std::llround(period.amount);
  if (period.unit == Span::Unit::kEpochs) return position / std::max<int64_t>(1, samples_of(period, epoch_size));
  return 0;
}

}  // namespace lockstep
