// What one tile adds to the metrics.
#pragma once

#include "core/config/section.h"
#include "tasks/nuclei/label_map.h"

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
  kOverlapped,
  kSpurious,
  kMissed,
  kIouSum,  // Pairs by overlap, and what is left over.
  kTruePositives,
  kFalsePositives,
  kFalseNegatives,
  kTrueNegatives,
  kDiceSum,
  kHausdorffSum,  // Pairs by distance.
  kTrueCount,
  kFoundCount,  // Nuclei that touch the middle of the tile.
  kFigures
};

/// Doubles [1 + classes, kFigures]. Row 0 ignores the class.
Tensor tally(const Labelling& truth, const Labelling& found, int32_t classes, const MatchingConfig& config);

}  // namespace lockstep::nuclei
