// Converts predictions between the tensors of an evaluation and lists of objects, and fuses those of an ensemble.
#pragma once

#include "tasks/detection/object_set.h"

namespace lockstep::detection {

/// Reads "id" [N]; "label", "score" and, from an ensemble, "spread" [N, Q]; and "place" [N, Q, K]. There are N samples,
/// Q queries, and K numbers that place an object. A score of 0 marks padding.
Findings findings_of(const TensorMap& rows);

/// The inverse of `findings_of`. `place_size` is K.
TensorMap rows_of(const Findings& findings, int64_t place_size);

/// Another form, which `findings_of` reads too, for boxes whose number has no limit: "id" and "count" [N], and
/// "objects" [sum of the counts, 6] with each one's label, score and place.
TensorMap listed_rows_of(const Findings& findings);

/// Fuses the predictions of an ensemble's members, which cannot simply be averaged since queries have no order. Objects
/// of one class that coincide, at most one from each member, become one object. Its place is the mean of theirs,
/// weighted by score. Its score is the mean over all members, where one that missed it counts as 0.
Findings fuse(const std::vector<Findings>& members, const ObjectSet& set);

}  // namespace lockstep::detection
