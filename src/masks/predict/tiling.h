// Runs a network over an image of any size, in memory that does not grow with it.
//
// The image is covered by square regions, which are processed one at a time. All take their tiles from one grid, and
// only the middle of each tile is kept. So two neighbours have the same values where their margins overlap.
#pragma once

#include "masks/predict/canvas.h"

namespace lockstep::masks {

struct Tiling {
  /// From tiles [N, S, S, C], as the canvas gives them, to floats [N, S, S, values] on the host.
  std::function<Tensor(const Tensor& tiles)> network;

  const PredictConfig& config;
  int64_t threads = 1;
  bool with_margins = false;  ///< Whether each region is seen with half a tile around it.

  /// Whether a tile of bytes that is white all over is passed over. Its first value is then 1, and the others are 0.
  bool skips_glass = false;
};

struct RegionValues {
  Window square;  ///< It may reach past the canvas.
  Window seen;    ///< The square and its margin, within the canvas.
  Tensor values;  ///< Of `seen`, as [H, W, values]. It is undefined if that is all glass.
};

/// Calls `take` with each region, row by row. That runs on another thread, while the network is on the next region.
void each_region(const Canvas& canvas, const Tiling& tiling, const std::function<void(const RegionValues&)>& take);

}  // namespace lockstep::masks
