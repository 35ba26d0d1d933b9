#include "data/images/white_level.h"

#include <bit>

namespace lockstep {

void WhiteLevelConfig::settle(const Depth& depth, bool for_training) {
  constexpr int64_t kFewestLevels = 16;
  const bool was_given = static_cast<bool>(value);
  const int64_t white = depth.peak > 0 ? reading(/*legacy=*/false).white_level : kFullWhite;
  const auto levels_at = [&](int64_t level) {
    return (was_given ? depth.full_span : depth.span) * int64_t{255} / level;
  };

  if (!was_given && depth.peak > 0 && depth.top <= kFullWhite / 4) {
    const int64_t fitting = std::max<int64_t>(255, std::bit_ceil(static_cast<uint32_t>(depth.top) + 1) - 1);
    if (!for_training || levels_at(fitting) >= kFewestLevels || depth.span < kFewestLevels) {
      value.refuse(
          fmt::format("the 16-bit images reach only {}, apart from hot pixels, so they would be nearly black. Set it "
                      "to the value that is white, such as {}; or to 65535 if {}",
                      depth.top, fitting,
                      for_training ? "they are meant to be dark" : "the model was trained on images as dark as these"));
    }
  }

  const int64_t span = was_given ? depth.full_span : depth.span;
  if (for_training && levels_at(white) < kFewestLevels && span >= kFewestLevels) {
    value.refuse(
        fmt::format("the values within an image differ by at most {} of {}, which would leave {} of the model's 256 "
                    "grey levels. Set it to the brightest value that matters; if the background is bright too, "
                    "subtract that from the images first",
                    span, white, levels_at(white) + 1));
  }
  if (depth.peak > 0) value.settle(kFullWhite);
}

}  // namespace lockstep
