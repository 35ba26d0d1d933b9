#include "heads/ranking.h"

namespace lockstep {
namespace {

/// Adds up how often the `samples` from `next` to `end` were drawn, and moves `next` past them.
double count_drawn(Draws draws, const std::vector<int32_t>& samples, size_t& next, size_t end) {
  int64_t count = 0;
  for (; next < end; ++next) count += draws[samples[next]];
  return static_cast<double>(count);
}

}  // namespace

Ranking::Ranking(const Tensor& scores, const Tensor& truth) {
  const Tensor known = truth.isfinite().nonzero().flatten();
  const auto [sorted, order] = scores.index_select(0, known).to(at::kDouble).sort(/*dim=*/0, /*descending=*/true);
  if (sorted.isnan().any().item<bool>()) return;

  const Tensor samples = known.index_select(0, order).to(at::kInt);
  const Tensor hits = truth.index_select(0, samples) == 1;
  const auto score = sorted.accessor<double, 1>();
  const auto sample = samples.accessor<int32_t, 1>();
  const auto hit = hits.accessor<bool, 1>();

  // This walks down the ranking, one run of tied scores at a time.
  for (int64_t first = 0, last = 0; first < score.size(0); first = last) {
    const size_t positives_above = positives_.size();
    const size_t negatives_above = negatives_.size();
    for (; last < score.size(0) && score[last] == score[first]; ++last)
      (hit[last] ? positives_ : negatives_).push_back(sample[last]);
    if (positives_.size() > positives_above) levels_.push_back({negatives_above, negatives_.size(), positives_.size()});
  }

  negatives_.resize(levels_.empty() ? 0 : levels_.back().negatives_tied);
  negatives_.shrink_to_fit();
}

RankingScores Ranking::score(Draws draws, double negatives) const {
  size_t next_positive = 0, next_negative = 0;
  double found = 0, false_alarms = 0;
  double pairs_in_order = 0, precisions = 0;
  for (const Level& level : levels_) {
    false_alarms += count_drawn(draws, negatives_, next_negative, level.negatives_above);
    const double tied_negatives = count_drawn(draws, negatives_, next_negative, level.negatives_tied);
    const double tied_positives = count_drawn(draws, positives_, next_positive, level.positives_tied);
    false_alarms += tied_negatives;
    found += tied_positives;

    pairs_in_order += tied_positives * (negatives - false_alarms + tied_negatives / 2);
    if (tied_positives > 0) precisions += tied_positives * found / (found + false_alarms);
  }

  if (found == 0 || negatives == 0) return {};
  return {.roc_auc = pairs_in_order / (found * negatives), .average_precision = precisions / found};
}

}  // namespace lockstep
