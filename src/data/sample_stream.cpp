#include "data/sample_stream.h"

#include "core/random.h"

namespace lockstep {

Pick SampleStream::take(int64_t position, int64_t count) {
  Pick pick{.position = position};
  for (int64_t at = position; at < position + count; ++at) {
    pick.ids.push_back(sets_.empty() ? shuffled(at) : drawn(at));
  }
  return pick;
}

int64_t SampleStream::shuffled(int64_t position) {
  const int64_t epoch = position / std::ssize(ids_);
  if (epoch != epoch_) {
    epoch_ = epoch;
    order_ = ids_;
    Random(seed_, Purpose::kOrder, {epoch}).shuffle(order_);
  }
  return order_[position % std::ssize(ids_)];
}

int64_t SampleStream::drawn(int64_t position) const {
  const int64_t batch = position / batch_size_;
  const WeightedSet& set = sets_[Random(seed_, Purpose::kSet, {batch}).below(std::ssize(sets_))];

  // Inverse transform sampling: the sample is the first whose cumulative weight exceeds a uniform draw.
  const std::vector<double>& cumulative = set.running_weights;
  const double point = Random(seed_, Purpose::kDraw, {position}).uniform(0, cumulative.back());
  return set.ids[std::upper_bound(cumulative.begin(), cumulative.end() - 1, point) - cumulative.begin()];
}

std::vector<double> balancing_weights(const std::vector<std::map<int64_t, double>>& amounts) {
  std::map<int64_t, double> totals;
  for (const auto& sample : amounts) {
    for (const auto& [label, amount] : sample) totals[label] += amount;
  }

  std::vector<double> weights;
  for (const auto& sample : amounts) {
    double weight = 0;
    for (const auto& [label, amount] : sample) {
      if (amount > 0) weight += amount / totals[label];
    }
    weights.push_back(weight);
  }
  return weights;
}

}  // namespace lockstep
