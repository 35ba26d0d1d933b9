#pragma once

#include <array>
#include <string>

#include "core/tensor_map.h"

namespace lockstep {

using Colour = std::array<uint8_t, 3>;

/// One of ten colours that are easy to tell apart.
Colour colour_of(int64_t number);

/// An RGB image to draw on. Positions are in pixels from the top left, and what falls outside is left out.
class Picture {
 public:
  /// From bytes [height, width, 1 or 3].
  explicit Picture(const Tensor& pixels);

  void fill(double left, double top, double right, double bottom, Colour colour);
  void outline(double left, double top, double right, double bottom, double thickness, Colour colour);

  /// Black text on a patch of colour, moved to lie inside. Characters outside ASCII are shown as '?'.
  void label(double left, double top, std::string text, double scale, Colour colour);

  [[nodiscard]] std::string jpeg() const;

 private:
  Tensor pixels_;
};

}  // namespace lockstep
