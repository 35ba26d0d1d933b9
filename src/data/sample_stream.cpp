#include "data/sample_stream.h"

#include "core/random.h"

namespace lockstep {

Pick SampleStream::take(int64_t position, int64_t count) {
  Pick pick{{}, position};
  for (int64_t at = position; at < position + count; ++at) pick.ids.push_back(sets_.empty() ? shuffled(at) : drawn(at));
  return pick;
}

int64_t SampleStream::shuffled(int64_t position) {
  if (const int64_t epoch = position / std::ssize(ids_); epoch != epoch_) {
    epoch_ = epoch;
    order_ = ids_;
    Random(seed_, Purpose::kOrder, {epoch}).shuffle(order_);
  }
  return order_[position % std::ssize(ids_)];
}

int64_t SampleStream::drawn(int64_t position) const {
  const auto& [ids, running] = sets_[Random(seed_, Purpose::kSet, {position / batch_size_}).below(std::ssize(sets_))];
  const double point = Random(seed_, Purpose::kDraw, {position}).uniform(0, running.back());
  return ids[std::upper_bound(running.begin(), running.end() - 1, point) - running.begin()];
}

std::vector<double> balancing_weights(const std::vector<std::map<int64_t, double>>& amounts) {
  std::map<int64_t, double> totals;
  for (const auto& sample : amounts) {
    for (const auto& [label, amount] : sample) totals[label] += amount;
  }
  std::vector<double> weights;
  for (const auto& sample : amounts) {
    weights.push_back(0);
    for (const auto& [label, amount] : sample) weights.back() += amount > 0 ? amount / totals[label] : 0;
  }
  return weights;
}

}  // namespace lockstep
