// ROC-AUC and average precision: how well some scores put the positive samples first.
#pragma once

#include <cmath>

#include "task/scorer.h"

namespace lockstep {

/// Both are NaN unless both classes are there and no score is NaN.
struct RankingScores {
  double roc_auc = NAN;            ///< A tie between a positive and a negative counts as half.
  double average_precision = NAN;  ///< Over the distinct scores, with no interpolation.
};

/// The samples in order of falling score. They are sorted once, and each resample then takes one pass.
class Ranking {
 public:
  /// Both tensors are [samples]. `truth` is 1, 0, or NaN for a sample that does not count.
  Ranking(const Tensor& scores, const Tensor& truth);

  /// `negatives` is how many negative samples were drawn in all.
  [[nodiscard]] RankingScores score(Draws draws, double negatives) const;

 private:
  /// A score that some positive sample has. Each member is the end of a stretch of one of the two lists.
  struct Level {
    size_t negatives_above, negatives_tied, positives_tied;
  };

  std::vector<int32_t> positives_;
  std::vector<int32_t> negatives_;  // Those below the last positive are left out, since only their number matters.
  std::vector<Level> levels_;
};

}  // namespace lockstep
