// `data.white_level`: the value of a 16-bit image that becomes the brightest of the model's 256 levels.
#pragma once

#include "core/config/section.h"
#include "formats/image/image.h"

namespace lockstep {

struct WhiteLevelConfig : Section {
  using Section::Section;

  /// See `DataRequest` for `legacy`.
  [[nodiscard]] ImageReading reading(bool legacy) const { return {value ? *value : kFullWhite, legacy}; }

  /// Refuses images that would lose what they show. `depth` is that of all of them together. The option stays open
  /// until it meets 16-bit images.
  void settle(const Depth& depth, bool for_training);

  Auto<int64_t> value = automatic<int64_t>(
      "white_level", within(255, kFullWhite),
      "The value that is white in 16-bit images, such as 4095 if they hold 12 bits; 65535 if they use all 16.");
};

}  // namespace lockstep
