// The confidence intervals of `eval` and `crossval`: which rows are drawn together, and what the result says of them.
#pragma once

#include "distributed/group.h"
#include "job/job.h"
#include "report/score_tables.h"
#include "task/bootstrap.h"

namespace lockstep {

inline constexpr const char* kScoresTable = "scores.csv";

/// What the bootstrap draws from.
struct Drawable {
  TensorMap rows;
  std::vector<RowSet> sets;
  int64_t groups = 0;  ///< How many independent sets of samples those hold.

  void append(const Drawable& other);
};

/// For `rows` that have one row for each of `ids`.
Drawable drawable_samples(const Job& job, const SampleIds& ids, TensorMap rows);

/// For a scorer that `scores_whole_batches`. The samples are evaluated again, with each group in batches of its own.
/// Over a thousand groups are dealt at random into a thousand blocks, which gives a mean the same variance.
Drawable drawable_batches(const Job& job, const SampleIds& ids,
                          const std::function<TensorMap(const std::vector<SampleIds>& batches)>& evaluate_for_scores);

/// The "intervals" of `metrics`, and under "bootstrap" how they were made.
Json describe_intervals(const Job& job, const Json& metrics, const Drawable& drawable, const BootstrapOptions& options);

/// From a result that has "metrics", and perhaps those two.
Scores scores_in(const Json& result);

/// The rows of `second` after those of `first`, which may be empty.
TensorMap concatenated(TensorMap first, const TensorMap& second);

}  // namespace lockstep
