// Sums the places of the pixels of each object in a map of ids, which gives the objects' centroids.
#pragma once

#include "kernels/backend.h"

namespace lockstep {

/// For ids [N, H, W] from 0 to `most_ids`, returns int64 [N, 3, most_ids + 1]: the sums of each id's rows and of its
/// columns, and the count of its pixels. Id 0 is the background, and gets zeros.
///
/// The twin scatters, which in the deterministic mode sorts all pixels and then adds those of one id in turn.
Tensor sums_of_places(const Tensor& ids, int64_t most_ids, Backend backend);

}  // namespace lockstep
