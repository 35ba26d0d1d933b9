#include "data/near_copies/plane.h"

#include <algorithm>
#include <cmath>

namespace lockstep::near_copies {
namespace {

/// Calls `use(x, y, u, v, value)` for each pixel of a plane like `moving` that `warp` takes to a point inside `moving`.
/// (u, v) is the pixel's place from -1 to 1, and `value` is that of `moving` at the point. A `border` of so many
/// pixels is left out of both.
template <class Use>
void each_overlapping_pixel(const Plane& moving, const Warp& warp, int border, const Use& use) {
  const float half = static_cast<float>(moving.side) / 2;
  const float centre = half - 0.5F;
  const auto first = static_cast<float>(border - 1);
  const float last = 2 * centre - first;

  for (int y = border; y + border < moving.side; ++y) {
    const float v = (static_cast<float>(y) - centre) / half;
    for (int x = border; x + border < moving.side; ++x) {
      const float u = (static_cast<float>(x) - centre) / half;
      const float there_x = centre + half * (warp.x[0] * u + warp.x[1] * v + warp.x[2]);
      const float there_y = centre + half * (warp.y[0] * u + warp.y[1] * v + warp.y[2]);
      if (there_x >= first && there_y >= first && there_x < last && there_y < last)
        use(x, y, u, v, moving.between(there_x, there_y));
    }
  }
}

/// A linear least-squares fit, by its normal equations.
class LeastSquares {
 public:
  static constexpr size_t kUnknowns = 8;
  using Row = std::array<float, kUnknowns>;

  void add(const Row& row, float target) {
    for (size_t i = 0; i < kUnknowns; ++i) {
      const float factor = row[i];
      for (size_t j = 0; j < kUnknowns; ++j) products_[i][j] += factor * row[j];
    }
    for (size_t i = 0; i < kUnknowns; ++i) right_[i] += row[i] * target;
  }

  /// By Gauss-Jordan elimination. A little damping keeps an unknown that the rows do not determine at 0.
  Row solve() {
    for (size_t i = 0; i < kUnknowns; ++i) products_[i][i] = 1.001F * products_[i][i] + 1e-3F;

    for (size_t pivot = 0; pivot < kUnknowns; ++pivot) {
      for (size_t i = 0; i < kUnknowns; ++i) {
        if (i == pivot) continue;
        const float factor = products_[i][pivot] / products_[pivot][pivot];
        for (size_t j = 0; j < kUnknowns; ++j) products_[i][j] -= factor * products_[pivot][j];
        right_[i] -= factor * right_[pivot];
      }
    }

    for (size_t i = 0; i < kUnknowns; ++i) right_[i] /= products_[i][i];
    return right_;
  }

 private:
  std::array<Row, kUnknowns> products_{};
  Row right_{};
};

/// The sums from which the correlation of pairs of numbers follows.
struct Correlation {
  double count = 0, a = 0, b = 0, aa = 0, bb = 0, ab = 0;

  void add(double first, double second) {
    count += 1;
    a += first;
    b += second;
    aa += first * first;
    bb += second * second;
    ab += first * second;
  }

  /// One less its square; or 1 if it is not positive.
  [[nodiscard]] float unexplained() const {
    const double covariance = count * ab - a * b;
    const double variances = (count * aa - a * a) * (count * bb - b * b);
    return covariance > 0 && variances > 0 ? static_cast<float>(1 - covariance * covariance / variances) : 1;
  }
};

Plane detail_of(const Plane& plane) {
  Plane detail = plane.blurred(1);
  const Plane coarse = detail.blurred(2);
  for (size_t i = 0; i < detail.values.size(); ++i) detail.values[i] -= coarse.values[i];
  return detail;
}

}  // namespace

Plane Plane::halved() const {
  Plane half(side / 2);
  for (int y = 0; y < 2 * half.side; ++y) {
    for (int x = 0; x < 2 * half.side; ++x) half.at(x / 2, y / 2) += at(x, y) / 4;
  }
  return half;
}

Plane Plane::blurred(int times) const {
  // Each pass smooths the rows and transposes, so two passes smooth both axes.
  Plane from = *this;
  Plane to(side);
  for (int pass = 0; pass < 2 * times; ++pass) {
    for (int y = 0; y < side; ++y) {
      for (int x = 0; x < side; ++x)
        to.at(y, x) = (from.at(std::max(x - 1, 0), y) + 2 * from.at(x, y) + from.at(std::min(x + 1, side - 1), y)) / 4;
    }
    std::swap(from, to);
  }
  return from;
}

Plane Orientation::apply(const Plane& plane) const {
  const int last = plane.side - 1;
  Plane result(plane.side);
  for (int y = 0; y <= last; ++y) {
    for (int x = 0; x <= last; ++x)
      (transposes ? result.at(y, x) : result.at(x, y)) = plane.at(flips_x ? last - x : x, flips_y ? last - y : y);
  }
  return result;
}

float Warp::reach() const {
  const float along_x = std::abs(x[0] - 1) + std::abs(x[1]) + std::abs(x[2]);
  const float along_y = std::abs(y[0]) + std::abs(y[1] - 1) + std::abs(y[2]);
  return std::max(along_x, along_y) / 2;
}

float align(const Plane& fixed, const Plane& moving, Warp& warp, int most_steps) {
  constexpr float kSettledPixels = 0.05F;
  const float half = static_cast<float>(fixed.side) / 2;

  float unexplained = 1;
  for (int step = 0; step < most_steps; ++step) {
    // The fit says that `moving` is gain * `fixed` + offset, with `fixed` moved by a small affine map.
    LeastSquares fit;
    Correlation correlation;
    each_overlapping_pixel(moving, warp, /*border=*/1, [&](int x, int y, float u, float v, float value) {
      const float dx = (fixed.at(x + 1, y) - fixed.at(x - 1, y)) * half / 2;
      const float dy = (fixed.at(x, y + 1) - fixed.at(x, y - 1)) * half / 2;
      fit.add({dx * u, dx * v, dx, dy * u, dy * v, dy, fixed.at(x, y), 1}, value);
      correlation.add(fixed.at(x, y), value);
    });
    unexplained = correlation.unexplained();

    const LeastSquares::Row solution = fit.solve();
    const float gain = solution[6];
    if (!(gain > 0)) return 1;

    // The warp takes that map back.
    Warp change;
    for (size_t k = 0; k < 3; ++k) {
      change.x.at(k) -= solution.at(k) / gain;
      change.y.at(k) -= solution.at(3 + k) / gain;
    }
    for (std::array<float, 3>* row : {&warp.x, &warp.y}) {
      const auto [of_x, of_y, shift] = *row;
      for (size_t k = 0; k < 3; ++k) row->at(k) = of_x * change.x.at(k) + of_y * change.y.at(k) + (k == 2 ? shift : 0);
    }
    if (change.reach() * static_cast<float>(fixed.side) < kSettledPixels) break;
  }
  return unexplained;
}

DetailMatch compare_detail(const std::vector<Plane>& fixed, const std::vector<Plane>& moving, const Warp& warp) {
  const int side = fixed[0].side;
  const int border = 1 + side / 16;  // An image that was rotated a little has blank wedges there.
  Correlation correlation;
  Plane energy(side);

  for (size_t channel = 0; channel < fixed.size(); ++channel) {
    const Plane ours = detail_of(fixed[channel]);
    each_overlapping_pixel(detail_of(moving[channel]), warp, border, [&](int x, int y, float, float, float theirs) {
      correlation.add(ours.at(x, y), theirs);
      energy.at(x, y) += ours.at(x, y) * ours.at(x, y);
    });
  }

  // This is the participation ratio, which counts the pixels if all that have any detail have the same.
  double squares = 0;
  for (const double value : energy.values) squares += value * value;
  if (squares == 0) return {};
  return {.mismatch = correlation.unexplained(),
          .pixels = static_cast<float>(correlation.aa * correlation.aa / squares)};
}

}  // namespace lockstep::near_copies
