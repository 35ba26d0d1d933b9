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

  /// From [3, height, width] in 0..1, resized to this height.
  static Picture of_input(const Tensor& image, int64_t height);

  [[nodiscard]] int64_t height() const { return pixels_.size(0); }
  [[nodiscard]] int64_t width() const { return pixels_.size(1); }

  /// This one and then another of the same height.
  [[nodiscard]] Picture beside(const Picture& other) const;

  /// One period across the width, which is lowest at the share `phase` of it.
  void sinusoid(double middle, double swing, double phase, double thickness, Colour colour);

  void fill(double left, double top, double right, double bottom, Colour colour);
  void outline(double left, double top, double right, double bottom, double thickness, Colour colour);

  /// Black text on a patch of colour, moved to lie inside. Characters outside ASCII are shown as '?'.
  void label(double left, double top, std::string text, double scale, Colour colour);

  [[nodiscard]] std::string jpeg() const;

 private:
  Tensor pixels_;
};

}  // namespace lockstep
