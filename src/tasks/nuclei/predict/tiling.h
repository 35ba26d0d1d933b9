// Finds the nuclei of an image of any size, in memory that does not grow with it.
//
// The image is covered by square regions, which are processed one at a time. Each is seen with a margin of about half a
// tile, and all take their tiles from one grid, so two neighbours have the same probabilities where they overlap. The
// first region that a nucleus touches takes all of it, and hands its pixels in later regions on to those.
#pragma once

#include "tasks/nuclei/config.h"
#include "tasks/nuclei/scoring/postprocess.h"

namespace lockstep::nuclei {

/// An image at the model's resolution.
struct Canvas {
  int64_t height, width;
  double shrink = 1;  ///< How many of the input's own pixels one pixel of the canvas spans.

  /// Reads a square as bytes [side / coarser, side / coarser, 3], with white outside the image. It is thread-safe.
  std::function<Tensor(int64_t top, int64_t left, int64_t side, int64_t coarser)> read;
};

/// Maps a batch of tiles, as bytes [N, S, S, 3], to the values that `Probabilities` takes for each.
using Network = std::function<Tensor(const Tensor&)>;

/// A nucleus in the canvas's coordinates.
struct Outline {
  int64_t id;  ///< Counted from 1.
  int32_t label;
  double score;
  double x, y;  ///< Its centroid.
  int64_t area;
  std::vector<std::array<double, 2>> corners;  ///< Its polygon, as (x, y). The first corner is not repeated at the end.
};

struct RegionResult {
  int64_t top, left;
  Tensor ids, classes;          ///< int32 maps of the whole square, which may reach past the canvas.
  std::vector<Outline> nuclei;  ///< The nuclei that no earlier region had.
};

/// The side of a region, in pixels of the canvas.
int64_t region_side(const PredictConfig& config);

/// Finds the nuclei of a canvas, and calls `take` with each region in turn, on another thread.
void find_nuclei(const Canvas& canvas, const Network& network, const Recipe& recipe, const PredictConfig& config,
                 int64_t threads, const std::function<void(const RegionResult&)>& take);

}  // namespace lockstep::nuclei
