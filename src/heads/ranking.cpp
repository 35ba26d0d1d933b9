#include "heads/ranking.h"

#include <cmath>

namespace lockstep {

Ranking score_ranking(const Tensor& scores, const Tensor& positive) {
  const auto positives = positive.sum().item<double>(), negatives = static_cast<double>(positive.numel()) - positives;
  if (positives == 0 || negatives == 0 || scores.isnan().any().item<bool>()) return {NAN, NAN};
  const auto [sorted, order] = scores.to(at::kDouble).sort(0, /*descending=*/true);
  const Tensor hits = positive.index_select(0, order);
  const auto score = sorted.accessor<double, 1>();
  const auto hit = hits.accessor<bool, 1>();
  double found = 0, pairs_in_order = 0, precisions = 0;
  for (int64_t first = 0, last = 0; first < score.size(0); first = last) {
    double tied_positives = 0;
    for (; last < score.size(0) && score[last] == score[first]; ++last) tied_positives += hit[last] ? 1 : 0;
    pairs_in_order += (static_cast<double>(last - first) - tied_positives) * (found + tied_positives / 2);
    found += tied_positives;
    precisions += tied_positives * found / static_cast<double>(last);
  }
  return {pairs_in_order / (positives * negatives), precisions / positives};
}

double mean_where_defined(const Json& by_name, const std::string& metric, const std::vector<std::string>& left_out) {
  double sum = 0, count = 0;
  for (const auto& [name, figures] : by_name.items()) {
    if (std::isnan(figures.at(metric).get<double>()) || std::ranges::count(left_out, name) > 0) continue;
    sum += figures.at(metric).get<double>();
    ++count;
  }
  return sum / count;
}

}  // namespace lockstep
