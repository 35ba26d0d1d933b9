// ROC-AUC and average precision: how well some scores put the positive samples first.
#pragma once

#include "core/tensor_map.h"

namespace lockstep {

struct Ranking {
  double roc_auc;            ///< A tie between a positive and a negative counts as half.
  double average_precision;  ///< Over the distinct scores, with no interpolation.
};

/// Both are NaN unless both classes are there and no score is NaN.
Ranking score_ranking(const Tensor& scores, const Tensor& positive);

}  // namespace lockstep
