#include "data/images/white_level.h"

#include <bit>

namespace lockstep {
namespace {

/// Images that keep fewer of the model's 256 grey levels than this have lost what they show.
constexpr int64_t kFewestLevels = 16;

/// The lowest white level of the form 2^n - 1, and of at least 8 bits, that is not below `brightest`.
int64_t white_level_for(int32_t brightest) {
  return std::max<int64_t>(255, std::bit_ceil(static_cast<uint32_t>(brightest) + 1) - 1);
}

}  // namespace

void WhiteLevelConfig::settle(const Depth& depth, bool for_training) {
  const bool was_given = static_cast<bool>(value);
  const bool has_16_bit_images = depth.peak > 0;
  const int64_t white = has_16_bit_images ? reading(/*legacy=*/false).white_level : kFullWhite;
  const int64_t span = was_given ? depth.full_span : depth.span;
  const auto levels_at = [&](int64_t white_level) { return span * 255 / white_level; };

  // Images that are too dark, as 12-bit values in 16-bit files are.
  if (!was_given && has_16_bit_images && depth.top <= kFullWhite / 4) {
    const int64_t fitting = white_level_for(depth.top);
    if (!for_training || levels_at(fitting) >= kFewestLevels || depth.span < kFewestLevels) {
      value.refuse(
          fmt::format("the 16-bit images reach only {}, apart from hot pixels, so they would be nearly black. Set it "
                      "to the value that is white, such as {}; or to 65535 if {}",
                      depth.top, fitting,
                      for_training ? "they are meant to be dark" : "the model was trained on images as dark as these"));
    }
  }

  // Images that have too little contrast.
  if (for_training && levels_at(white) < kFewestLevels && span >= kFewestLevels) {
    value.refuse(
        fmt::format("the values within an image differ by at most {} of {}, which would leave {} of the model's 256 "
                    "grey levels. Set it to the brightest value that matters; if the background is bright too, "
                    "subtract that from the images first",
                    span, white, levels_at(white) + 1));
  }

  if (has_16_bit_images) value.settle(kFullWhite);
}

}  // namespace lockstep
