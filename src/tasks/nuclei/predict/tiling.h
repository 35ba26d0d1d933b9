// Finds the nuclei of an image of any size, in memory that does not grow with it.
//
// The image is covered by square regions. Each is seen with half a tile around it, from one grid of tiles, so two
// neighbours have the same probabilities where they overlap. The first region that a nucleus touches takes all of it,
// and leaves the pixels that lie in later regions for those to find.
#pragma once

#include "tasks/nuclei/config.h"
#include "tasks/nuclei/scoring/postprocess.h"

namespace lockstep::nuclei {

/// An image at the model's resolution.
struct Canvas {
  int64_t height, width;
  double shrink = 1;  ///< The input's own pixels in one of these.

  /// Bytes [side / coarser, side / coarser, 3] of a square, with white outside the image. Threads may call it at once.
  std::function<Tensor(int64_t top, int64_t left, int64_t side, int64_t coarser)> read;
};

/// Bytes [N, S, S, 3] to the `Probabilities` of each.
using Network = std::function<Tensor(const Tensor&)>;

/// A nucleus in the canvas's coordinates.
struct Outline {
  int64_t id;  ///< From 1.
  int32_t label;
  double score, x, y;
  int64_t area;
  std::vector<std::array<double, 2>> corners;  ///< (x, y) around it. The last is not the first again.
};

struct RegionResult {
  int64_t top, left;
  Tensor ids, classes;          ///< int32, of the whole square. It may reach past the canvas.
  std::vector<Outline> nuclei;  ///< Those that no earlier region had.
};

/// The side of a region.
int64_t region_side(const PredictConfig& config);

/// Calls `take` with each region in turn.
void find_nuclei(const Canvas& canvas, const Network& network, const Recipe& recipe, const PredictConfig& config,
                 int64_t threads, const std::function<void(const RegionResult&)>& take);

}  // namespace lockstep::nuclei
