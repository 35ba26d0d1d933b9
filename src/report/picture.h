// Draws boxes, curves and labels on images, for the pictures in a report.
#pragma once

#include <array>
#include <string>

#include "core/tensor_map.h"

namespace lockstep {

using Colour = std::array<uint8_t, 3>;

/// Returns one of ten colours that are easy to tell apart.
Colour colour_of(int64_t number);

/// An RGB image to draw on. Positions are in pixels from the top left, and what falls outside is left out.
class Picture {
 public:
  /// Copies a uint8 tensor of shape [height, width, 1 or 3].
  explicit Picture(const Tensor& pixels);

  /// Converts an image of shape [3, H, W] with values from 0 to 1, and resizes it to this height.
  static Picture of_input(const Tensor& image, int64_t height);

  [[nodiscard]] int64_t height() const { return pixels_.size(0); }
  [[nodiscard]] int64_t width() const { return pixels_.size(1); }

  /// Returns this picture with another of the same height to its right.
  [[nodiscard]] Picture beside(const Picture& other) const;

  /// Returns this picture in grey, under a map of values from 0 to 1 that is stretched over it. High values are red.
  [[nodiscard]] Picture under_heat_map(const Tensor& values) const;

  /// Draws one period of a cosine across the picture. It swings by `swing` pixels about the row `middle`, and its
  /// lowest point lies at `phase` times the width.
  void sinusoid(double middle, double swing, double phase, double thickness, Colour colour);

  void fill(double left, double top, double right, double bottom, Colour colour);
  void outline(double left, double top, double right, double bottom, double thickness, Colour colour);

  /// Writes black text on a patch of colour, which is moved to lie inside the picture. Characters outside ASCII are
  /// shown as '?'.
  void label(double left, double top, std::string text, double scale, Colour colour);

  [[nodiscard]] std::string jpeg() const;

 private:
  Tensor pixels_;
};

}  // namespace lockstep
