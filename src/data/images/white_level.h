// Whether 16-bit images keep what they show when they are reduced to 8 bits.
#pragma once

#include "core/config/section.h"
#include "formats/image/image.h"

namespace lockstep {

/// Why images would lose what they show, as advice about `data.white_level`; or nothing. `depth` is that of all of them
/// together, and `given` is that option's value if it has one.
std::string loss_in_8_bits(const Depth& depth, std::optional<int64_t> given, bool for_training);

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
