// Small square images of floats, and how one is laid over another. This folder finds near-duplicates: near_copies.h
// says how.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace lockstep::near_copies {

/// One channel of a square image, row by row.
struct Plane {
  int side = 0;
  std::vector<float> values;

  explicit Plane(int side = 0) : side(side), values(static_cast<size_t>(side) * side) {}

  float& at(int x, int y) { return values[y * side + x]; }
  [[nodiscard]] float at(int x, int y) const { return values[y * side + x]; }

  /// Interpolates between pixels. The point must lie within the outermost pixels' centres.
  [[nodiscard]] float between(float x, float y) const {
    const int left = static_cast<int>(x);
    const int top = static_cast<int>(y);
    const float across = x - static_cast<float>(left);
    const float upper = at(left, top) + across * (at(left + 1, top) - at(left, top));
    const float lower = at(left, top + 1) + across * (at(left + 1, top + 1) - at(left, top + 1));
    return upper + (y - static_cast<float>(top)) * (lower - upper);
  }

  [[nodiscard]] Plane halved() const;

  /// Smoothed so many times with the weights 1, 2, 1 along each axis.
  [[nodiscard]] Plane blurred(int times) const;
};

/// One of the eight ways to flip and turn a square.
struct Orientation {
  bool flips_x = false, flips_y = false;
  bool transposes = false;  ///< It comes after the flips.

  static constexpr int kCount = 8;
  static Orientation numbered(int number) { return {(number & 1) != 0, (number & 2) != 0, (number & 4) != 0}; }

  [[nodiscard]] Plane apply(const Plane& plane) const;
};

/// An affine map from the points of one image to those of another. Both reach from -1 to 1.
struct Warp {
  std::array<float, 3> x{1, 0, 0}, y{0, 1, 0};  ///< The factors of x, of y and of 1.

  /// How far the corner that moves most does so along an axis, as a share of the image's side.
  [[nodiscard]] float reach() const;
};

/// Improves `warp`, so that `moving` through it matches `fixed` up to brightness and contrast. It takes Gauss-Newton
/// steps, as Lucas and Kanade (1981) did. Returns the share of the variance of `fixed` that is left unexplained.
float align(const Plane& fixed, const Plane& moving, Warp& warp, int most_steps);

/// How well the fine detail of two aligned images agrees.
struct DetailMatch {
  float mismatch = 1;  ///< The share of the detail's variance that the other image does not explain.
  float pixels = 0;    ///< Over how many pixels the detail is spread, in effect. A single spot has few.
};

/// Each image is its channels. All share one contrast, so the same shape in another colour does not match.
DetailMatch compare_detail(const std::vector<Plane>& fixed, const std::vector<Plane>& moving, const Warp& warp);

}  // namespace lockstep::near_copies
