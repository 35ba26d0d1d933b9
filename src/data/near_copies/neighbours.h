// Finds, for each image of a set, those that look most like it in any orientation. The time grows as n log n.
#pragma once

#include "data/near_copies/plane.h"

namespace lockstep::near_copies {

/// An image's lowest 8 x 8 cosine frequencies. Flipping the image changes some of their signs, and transposing it
/// transposes them. They do not depend on its brightness or contrast.
using Signature = std::array<int16_t, 64>;

Signature signature_of(const Plane& plane);

struct Neighbour {
  int32_t image = -1;       ///< Its place in the set; -1 if there is none.
  int32_t similarity = 0;   ///< The product of the signatures.
  Orientation orientation;  ///< What makes this neighbour look like the image.
};

/// The most similar come first.
using Neighbours = std::array<Neighbour, 12>;

/// The most images of a small set.
inline constexpr int64_t kMostForAllPairs = 5000;

/// In a small set, all pairs are compared. A large one is cut into cells of similar images, in several random ways, and
/// only the images of a cell are compared. The result does not depend on `threads`.
std::vector<Neighbours> find_neighbours(const std::vector<Signature>& signatures, int64_t threads);

}  // namespace lockstep::near_copies
