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

std::vector<int64_t> StepSizes::order_in_cycle(int64_t cycle) const {
  std::vector<int64_t> order(sizes_.size());
  std::iota(order.begin(), order.end(), 0);
  Random(seed_, Purpose::kSize, {cycle}).shuffle(order);
  return order;
}

int64_t StepSizes::variant(int64_t step) const {
  const int64_t cycle_steps = std::ssize(sizes_);
  return order_in_cycle(step / cycle_steps)[step % cycle_steps];
}

int64_t StepSizes::samples_in(int64_t steps) const {
  const int64_t cycle_steps = std::ssize(sizes_);
  const int64_t whole_cycles = steps / cycle_steps;
  int64_t samples = whole_cycles * std::reduce(sizes_.begin(), sizes_.end());

  const std::vector<int64_t> order = order_in_cycle(whole_cycles);
  for (int64_t i = 0; i < steps % cycle_steps; ++i) samples += sizes_[order[i]];
  return samples;
}

int64_t StepSizes::steps_for(int64_t samples) const {
  const int64_t whole_cycles = std::max<int64_t>(0, samples) / std::reduce(sizes_.begin(), sizes_.end());
  int64_t steps = whole_cycles * std::ssize(sizes_);
  while (samples_in(steps) < samples) ++steps;
  return steps;
}

int64_t Clock::steps_until(const Span& span) const {
  if (span.unit == Span::Unit::kSteps) return std::llround(span.amount);
  if (span.unit != Span::Unit::kEpochs) return std::numeric_limits<int64_t>::max();

  // A run that branched from another may have come this far with other batch sizes, so count from where it stands.
  const int64_t samples_left = samples_of(span, epoch_size) - position;
  return sizes.steps_for(sizes.samples_in(step) + samples_left);
}

int64_t Clock::periods(const Span& period) const {
  if (period.unit == Span::Unit::kSteps) return step / std::llround(period.amount);
  if (period.unit == Span::Unit::kEpochs) return position / std::max<int64_t>(1, samples_of(period, epoch_size));
  return 0;
}

}  // namespace lockstep
