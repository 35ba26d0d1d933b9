#include "data/images/white_level.h"

#include <fmt/format.h>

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

std::string loss_in_8_bits(const Depth& depth, std::optional<int64_t> given, bool for_training) {
  const bool has_16_bit_images = depth.peak > 0;
  const int64_t white = has_16_bit_images ? given.value_or(kFullWhite) : kFullWhite;
  const int64_t span = given ? depth.full_span : depth.span;
  const auto levels_at = [&](int64_t white_level) { return span * 255 / white_level; };

  // Images that are too dark, as 12-bit values in 16-bit files are.
  if (!given && has_16_bit_images && depth.top <= kFullWhite / 4) {
    const int64_t fitting = white_level_for(depth.top);
    if (!for_training || levels_at(fitting) >= kFewestLevels || depth.span < kFewestLevels) {
      return fmt::format(
          "the 16-bit images reach only {}, apart from hot pixels, so they would be nearly black beside 8-bit ones. "
          "Set "
          "it to the value that is white, such as {}; or to 65535 if {}",
          depth.top, fitting,
          for_training ? "they are meant to be dark" : "the model was trained on images as dark as these");
    }
  }

  // Images that have too little contrast.
  if (for_training && levels_at(white) < kFewestLevels && span >= kFewestLevels) {
    return fmt::format(
        "the values within an image differ by at most {} of {}, which would leave {} of 256 grey levels. To keep their "
        "full depth, set data.scaling=percentiles",
        span, white, levels_at(white) + 1);
  }
  return {};
}

}  // namespace lockstep
