// Label maps, which are images of whole numbers on the host, and their regions and connected components.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "core/tensor_map.h"

namespace lockstep::masks {

/// The value 0 is background. A pixel is named by its index, row * width + column.
struct LabelMap {
  LabelMap() = default;
  LabelMap(int32_t height, int32_t width) : height(height), width(width), values(static_cast<size_t>(height) * width) {}

  /// Copies a tensor [height, width].
  explicit LabelMap(const Tensor& map);

  /// A view that lasts as long as this map.
  [[nodiscard]] Tensor tensor() { return at::from_blob(values.data(), {height, width}, at::kInt); }

  int32_t& operator[](int32_t pixel) { return values[pixel]; }
  int32_t operator[](int32_t pixel) const { return values[pixel]; }
  [[nodiscard]] int32_t size() const { return height * width; }

  /// The value at a row and a column, or 0 outside the map.
  [[nodiscard]] int32_t at(int32_t row, int32_t column) const {
    return row >= 0 && row < height && column >= 0 && column < width ? values[row * width + column] : 0;
  }

  /// Whether any of the pixel's 4 neighbours has another value. The outside of the map counts as 0.
  [[nodiscard]] bool is_contour(int32_t y, int32_t x) const {
    const int32_t value = at(y, x);
    return at(y - 1, x) != value || at(y + 1, x) != value || at(y, x - 1) != value || at(y, x + 1) != value;
  }

  /// Calls `visit` with each of a pixel's 4 or 8 neighbours that is in the map.
  template <class Visit>
  void each_neighbour(int32_t pixel, int count, const Visit& visit) const {
    constexpr std::array<std::array<int32_t, 2>, 8> kMoves{
        {{-1, 0}, {0, -1}, {0, 1}, {1, 0}, {-1, -1}, {-1, 1}, {1, -1}, {1, 1}}};
    const int32_t row = pixel / width;
    const int32_t column = pixel % width;
    for (const auto& [down, right] : std::span(kMoves).first(count)) {
      const bool is_inside = row + down >= 0 && row + down < height && column + right >= 0 && column + right < width;
      if (is_inside) visit(pixel + down * width + right);
    }
  }

  int32_t height = 0, width = 0;
  std::vector<int32_t> values;
};

/// A set of pixels, as their indices.
using Region = std::vector<int32_t>;

/// The 8-connected components of each value but 0, in the order of their first pixels. Each starts with that pixel.
std::vector<Region> connected_parts(const LabelMap& map);

/// The pixels of each value but 0, in the order of the values.
std::vector<Region> regions_of(const LabelMap& map);

/// Draws the regions, numbered from 1, on a new map of the size of `like`.
LabelMap paint(const std::vector<Region>& regions, const LabelMap& like);

/// A region's bounding box and centroid.
struct Bounds {
  Bounds(const Region& region, int32_t width);

  int32_t top = INT32_MAX, left = INT32_MAX, bottom = 0, right = 0;  ///< All four are inclusive.
  double row = 0, column = 0;                                        ///< The centroid.
};

/// The most common value other than 0 under a region, or 0 if there is none. The lowest value wins a tie.
int32_t majority(const Region& region, const LabelMap& map);

/// A rectangle of pixels. `bottom` and `right` lie just outside it.
struct Window {
  int64_t top = 0, left = 0, bottom = 0, right = 0;

  [[nodiscard]] int64_t height() const { return bottom - top; }
  [[nodiscard]] int64_t width() const { return right - left; }
  [[nodiscard]] bool holds(int64_t y, int64_t x) const { return y >= top && y < bottom && x >= left && x < right; }

  /// A view of the first two axes of `map`, as far as it reaches.
  [[nodiscard]] Tensor of(const Tensor& map) const { return map.slice(0, top, bottom).slice(1, left, right); }
};

}  // namespace lockstep::masks
