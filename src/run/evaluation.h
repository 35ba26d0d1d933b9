// Runs a model over some samples, with the batches shared out among the ranks.
#pragma once

#include <optional>

#include "distributed/group.h"
#include "job/job.h"

namespace lockstep {

/// Has `scorer` evaluate each of `ids` once, and gives every rank the rows of all. Batches are cut before they are
/// dealt to the ranks, so the rows do not depend on the rank count. It changes no state. Empty if any rank was asked to
/// stop.
std::optional<TensorMap> evaluate(const Job& job, const Scorer& scorer, Group& group, const SampleIds& ids,
                                  RowsFor purpose);

/// The two halves of that, for a caller that makes its own batches.
std::vector<SampleIds> cut_into_batches(const Job& job, const SampleIds& ids);
std::optional<TensorMap> evaluate_batches(const Job& job, const Scorer& scorer, Group& group,
                                          const std::vector<SampleIds>& batches, RowsFor purpose);

/// Joins the ranks' numbered rows in order. Empty if any rank has none to give, because it was stopped.
std::optional<TensorMap> gather_rows(Group& group, const std::optional<std::map<int64_t, TensorMap>>& mine);

}  // namespace lockstep
