#pragma once

#include "core/json.h"
#include "core/tensor_map.h"

namespace lockstep {

struct Ranking {
  double roc_auc;            ///< A tie between a positive and a negative counts as half.
  double average_precision;  ///< Over the distinct scores, with no interpolation.
};

/// How well `scores` put the `positive` samples first. NaN unless both classes are there and no score is NaN.
Ranking score_ranking(const Tensor& scores, const Tensor& positive);

/// The mean of one metric over the entries of `by_name` in which it is not NaN, apart from those `left_out`.
double mean_where_defined(const Json& by_name, const std::string& metric, const std::vector<std::string>& left_out);

}  // namespace lockstep
