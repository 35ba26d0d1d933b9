// Finds images that are copies of each other, though resized, recompressed, brightened, a little cropped, flipped or
// turned.
//
// A perceptual hash cannot tell such a copy from another chest X-ray, since both differ only in their detail. So there
// are three stages. Coarse signatures give each image a few neighbours (neighbours.h). Their thumbnails are aligned
// with its own (plane.h). Those that then fit are read again, and their fine detail is compared.
#pragma once

#include <functional>

#include "core/tensor_map.h"

namespace lockstep::near_copies {

struct Pair {
  int64_t first, second;  ///< Places in the set; the first is the lower.
  double similarity;      ///< The correlation of their fine detail, once they are aligned.
};

struct Search {
  int64_t count;

  /// An image [height, width, channels] of any type, or an undefined tensor for one to pass over. Threads call it at
  /// once.
  std::function<Tensor(int64_t)> read;

  /// Whether it would matter if these two were copies. Other pairs are not examined.
  std::function<bool(int64_t, int64_t)> matters;

  int64_t threads = 1;
};

/// The pairs come in order, and do not depend on the number of threads. An image is paired with at most a few others.
std::vector<Pair> find(const Search& search);

}  // namespace lockstep::near_copies
