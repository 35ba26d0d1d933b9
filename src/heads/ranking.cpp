#include "heads/ranking.h"

#include <cmath>

namespace lockstep {

Ranking score_ranking(const Tensor& scores, const Tensor& positive) {
  const auto positives = positive.sum().item<double>();
  const double negatives = static_cast<double>(positive.numel()) - positives;
  if (positives == 0 || negatives == 0 || scores.isnan().any().item<bool>()) return {NAN, NAN};

  const auto [sorted, order] = scores.to(at::kDouble).sort(/*dim=*/0, /*descending=*/true);
  const Tensor hits = positive.index_select(0, order);
  const auto score = sorted.accessor<double, 1>();
  const auto hit = hits.accessor<bool, 1>();

  // This walks down the ranking, one run of tied scores at a time.
  double found = 0;
  double pairs_in_order = 0;
  double precisions = 0;
  for (int64_t first = 0, last = 0; first < score.size(0); first = last) {
    double tied_positives = 0;
    for (; last < score.size(0) && score[last] == score[first]; ++last) tied_positives += hit[last] ? 1 : 0;
    const double tied_negatives = static_cast<double>(last - first) - tied_positives;

    pairs_in_order += tied_negatives * (found + tied_positives / 2);
    found += tied_positives;
    precisions += tied_positives * found / static_cast<double>(last);
  }
  return {.roc_auc = pairs_in_order / (positives * negatives), .average_precision = precisions / positives};
}

}  // namespace lockstep
