// Turns the probabilities of an image's regions (masks/predict/tiling.h) into nuclei, and gives each to exactly one
// region. The first region that a nucleus touches takes all of it, and hands its pixels in later regions on to those.
#pragma once

#include <map>

#include "masks/predict/tiling.h"
#include "tasks/nuclei/scoring/postprocess.h"

namespace lockstep::nuclei {

/// A nucleus with exactly the pixels that it has in the map of the whole image.
struct FoundNucleus {
  int32_t id;  ///< Counted from 1.
  int32_t label;
  double score;
  Window box;       ///< Around it, in the canvas.
  LabelMap pixels;  ///< Of the box: 1 in the nucleus.
};

struct RegionResult {
  Tensor maps;                       ///< int32 [side, side, 2] of ids and classes, which may reach past the canvas.
  std::vector<FoundNucleus> nuclei;  ///< Those that no earlier region had.
};

class Stitcher {
 public:
  Stitcher(int64_t side, Recipe recipe) : side_(side), recipe_(std::move(recipe)) {}

  /// The regions must come row by row, and with their margins.
  RegionResult add(const masks::RegionValues& region);

 private:
  using Place = std::pair<int64_t, int64_t>;  // A row and a column: of a pixel in the canvas, or of a region.

  struct Mark {
    int32_t id, label;
  };

  [[nodiscard]] Place region_of(const Place& pixel) const { return {pixel.first / side_, pixel.second / side_}; }

  /// The pixels of a nucleus that no other has taken. There are none if it is not for this region to take.
  [[nodiscard]] std::vector<Place> free_pixels(const Nucleus& nucleus, const masks::RegionValues& region,
                                               const Tensor& maps) const;

  int64_t side_;
  Recipe recipe_;
  int32_t count_ = 0;
  std::map<Place, std::map<Place, Mark>> left_for_;  // The pixels that each later region has yet to paint.
};

}  // namespace lockstep::nuclei
