// Maps of whole numbers on the host, and the connected parts of them.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "core/tensor_map.h"

namespace lockstep::nuclei {

struct LabelMap {
  LabelMap() = default;
  LabelMap(int32_t height, int32_t width) : height(height), width(width), values(static_cast<size_t>(height) * width) {}

  /// From [height, width].
  explicit LabelMap(const Tensor& map);

  /// A view that lasts as long as this map.
  [[nodiscard]] Tensor tensor() { return at::from_blob(values.data(), {height, width}, at::kInt); }

  int32_t& operator[](int32_t pixel) { return values[pixel]; }
  int32_t operator[](int32_t pixel) const { return values[pixel]; }
  [[nodiscard]] int32_t size() const { return height * width; }

  /// 0 outside the map.
  [[nodiscard]] int32_t at(int32_t row, int32_t column) const {
    return row >= 0 && row < height && column >= 0 && column < width ? values[row * width + column] : 0;
  }

  /// Whether the pixel has a side on another value, or on the edge of the map.
  [[nodiscard]] bool is_contour(int32_t y, int32_t x) const {
    const int32_t value = at(y, x);
    return at(y - 1, x) != value || at(y + 1, x) != value || at(y, x - 1) != value || at(y, x + 1) != value;
  }

  /// Calls `visit` with each of a pixel's 4 or 8 neighbours that is in the map.
  template <class Visit>
  void each_neighbour(int32_t pixel, int count, const Visit& visit) const {
    constexpr std::array<std::array<int32_t, 2>, 8> kMoves{
        {{-1, 0}, {0, -1}, {0, 1}, {1, 0}, {-1, -1}, {-1, 1}, {1, -1}, {1, 1}}};
    const int32_t row = pixel / width, column = pixel % width;
    for (const auto& [down, right] : std::span(kMoves).first(count)) {
      if (row + down >= 0 && row + down < height && column + right >= 0 && column + right < width)
        visit(pixel + down * width + right);
    }
  }

  int32_t height = 0, width = 0;
  std::vector<int32_t> values;
};

/// Pixels, as row * width + column.
using Region = std::vector<int32_t>;

/// The 8-connected parts of each value but 0, in the order of their first pixels. Each part's first is first.
std::vector<Region> connected_parts(const LabelMap& map);

/// The pixels of each value but 0, in the order of the values.
std::vector<Region> regions_of(const LabelMap& map);

/// The regions, numbered from 1, on a map of the size of `like`.
LabelMap paint(const std::vector<Region>& regions, const LabelMap& like);

struct Bounds {
  Bounds(const Region& region, int32_t width);

  int32_t top = INT32_MAX, left = INT32_MAX, bottom = 0, right = 0;  ///< All four are inside.
  double row = 0, column = 0;                                        ///< The mean.
};

/// The commonest value but 0 under a region; the lowest of equals. 0 if there is no other.
int32_t majority(const Region& region, const LabelMap& map);

/// Nuclei, and the class of each pixel. Both are 0 on background.
struct Labelling {
  LabelMap ids, classes;
};

}  // namespace lockstep::nuclei
