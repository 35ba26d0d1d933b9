// The CPU kernel of the max-pool in a ResNet's stem. For the backward pass it saves one byte per result, where ATen
// saves eight.
#include <limits>

#include "kernels/cpu/vector/entry_points.h"
#include "kernels/cpu/vector/simd.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::LOCKSTEP_ISA {
namespace {

/// Calls `visit(image, row, column, offset)` for each pixel of a map, on all workers.
template <class Visit>
void for_each_map_pixel(const MapShape& map, const Visit& visit) {
  constexpr int64_t kElementsPerTask = 1 << 14;
  const Blocks lines(map.images * map.height, kElementsPerTask / (map.width * map.channels));
  for_each_task(lines.count(), [&](int64_t task, int64_t) {
    for (int64_t line = lines[task].first, end = lines[task].end(); line < end; ++line) {
      const int64_t image = line / map.height;
      const int64_t row = line % map.height;
      for (int64_t column = 0; column < map.width; ++column) {
        visit(image, row, column, (line * map.width + column) * map.channels);
      }
    }
  });
}

/// Numbers the nine pixels of a window. The number is a float, so that it can share a vector's mask with the values.
float place_in_window(int64_t down, int64_t across) { return static_cast<float>(3 * down + across); }

}  // namespace

void max_pool_forward(const MaxPool& pool, const float* x, float* y) {
  const MapShape in = pool.in;
  uint8_t* const places = pool.places;
  for_each_map_pixel(pool.out, [=](int64_t image, int64_t row, int64_t column, int64_t offset) {
    // Leave out the parts of the window that lie outside the map.
    const int64_t top = 2 * row - 1;
    const int64_t left = 2 * column - 1;
    const int64_t first_down = row == 0 ? 1 : 0;
    const int64_t end_down = std::min<int64_t>(3, in.height - top);
    const int64_t first_across = column == 0 ? 1 : 0;
    const int64_t end_across = std::min<int64_t>(3, in.width - left);

    for_each_vector(in.channels, [&](auto part) {
      Vec best = broadcast(-std::numeric_limits<float>::infinity());
      Vec place = broadcast(place_in_window(first_down, first_across));
      for (int64_t down = first_down; down < end_down; ++down) {
        for (int64_t across = first_across; across < end_across; ++across) {
          const Vec value = part.load(x + ((image * in.height + top + down) * in.width + left + across) * in.channels);
          const auto wins = hn::Or(value > best, hn::IsNaN(value));
          best = hn::IfThenElse(wins, value, best);
          place = hn::IfThenElse(wins, broadcast(place_in_window(down, across)), place);
        }
      }

      part.store(best, y + offset);
      if (places != nullptr) part.store(place, places + offset);
    });
  });
}

void max_pool_backward(const MaxPool& pool, const float* dy, float* dx) {
  const MapShape out = pool.out;
  const uint8_t* places = pool.places;
  for_each_map_pixel(pool.in, [=](int64_t image, int64_t row, int64_t column, int64_t offset) {
    // Each input pixel gathers the gradients of the windows, at most four, in which it was the maximum.
    const int64_t last_row = std::min((row + 1) / 2, out.height - 1);
    const int64_t last_column = std::min((column + 1) / 2, out.width - 1);

    for_each_vector(out.channels, [&](auto part) {
      Vec sum = zeros();
      for (int64_t i = row / 2; i <= last_row; ++i) {
        for (int64_t j = column / 2; j <= last_column; ++j) {
          const int64_t window = ((image * out.height + i) * out.width + j) * out.channels;
          const auto won =
              part.load(places + window) == broadcast(place_in_window(row - 2 * i + 1, column - 2 * j + 1));
          sum += hn::IfThenElseZero(won, part.load(dy + window));
        }
      }
      part.store(sum, dx + offset);
    });
  });
}

}  // namespace lockstep::cpu::LOCKSTEP_ISA
HWY_AFTER_NAMESPACE();
