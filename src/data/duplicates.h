// Names the images of a set that are copies of each other, where that does harm. leaks.h keeps exact copies from
// crossing splits in every run. This takes longer, and only `check` does it.
#pragma once

#include "data/catalog.h"

namespace lockstep {

/// Warns of near-duplicates that lie in different splits or folds, and of images that have two labels. Returns all such
/// pairs, under "across_splits" and "with_two_labels". Samples that are not images give none.
Json find_duplicates(const Dataset& dataset, const Catalog& catalog, int64_t threads);

}  // namespace lockstep
