// Compares the predicted nuclei of one tile with the true ones, and reduces the result to a small table of counts and
// sums, its tally. metrics.h computes the metrics from the tallies of all tiles.
#pragma once

#include "core/config/section.h"
#include "tasks/nuclei/labelling.h"

namespace lockstep::nuclei {

struct MatchingConfig : Section {
  using Section::Section;

  double radius = option("f1_radius", 6.0, within(0, 999),
                         "Pixels within which two centres are the same nucleus, for the F1 family.");
  std::optional<int64_t> crop =
      optional<int64_t>("f1_crop", at_least(1), "The F1 family sees only a central square of this side.");
};

/// The columns of a tally.
enum Figure : uint8_t {
  // Panoptic quality matches nuclei whose IoU is above 0.5.
  kOverlapped,  ///< Matched pairs.
  kSpurious,    ///< Predicted nuclei with no match.
  kMissed,      ///< True nuclei with no match.
  kIouSum,

  // The F1 family matches nuclei by the distance of their centres.
  kTruePositives,
  kFalsePositives,
  kFalseNegatives,
  kTrueNegatives,  ///< Matched pairs of which neither has this class.
  kDiceSum,
  kHausdorffSum,

  // These count the nuclei that touch the middle of the tile.
  kTrueCount,
  kFoundCount,

  kFigures  ///< The number of columns.
};

/// Returns the tally of one tile, as doubles [1 + classes, kFigures]. Row 0 ignores the classes.
Tensor tally(const Labelling& truth, const Labelling& found, int32_t classes, const MatchingConfig& config);

}  // namespace lockstep::nuclei
