// Predictions, between the rows of an evaluation and lists of objects.
#pragma once

#include "tasks/detection/object_set.h"

namespace lockstep::detection {

/// From "id" [N], "label", "score" and perhaps "spread" [N, Q], and "place" [N, Q, K]. A score of 0 marks padding.
Findings findings_of(const TensorMap& rows);
TensorMap rows_of(const Findings& findings, int64_t place_size);

/// An ensemble's findings. Queries have no order, so they cannot be averaged; objects of one class that coincide, at
/// most one from each member, become one. Its place is their mean by score. Its score is the mean over all members.
Findings fuse(const std::vector<Findings>& members, const ObjectSet& set);

}  // namespace lockstep::detection
