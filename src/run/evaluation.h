#pragma once

#include <optional>

#include "job/job.h"

namespace lockstep {

/// Runs the model over `ids`, each once, and gives every rank the rows of all. Batches are cut before they are dealt to
/// the ranks, so the rows do not depend on the rank count. Changes no state. Empty if any rank was asked to stop.
std::optional<TensorMap> evaluate(Job& job, Group& group, const SampleIds& ids, bool predictions = false);

/// Joins the ranks' numbered rows in order. Empty if any rank has none to give, because it was stopped.
std::optional<TensorMap> gather_rows(Group& group, const std::optional<std::map<int64_t, TensorMap>>& mine);

}  // namespace lockstep
