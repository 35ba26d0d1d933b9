#include "data/near_copies/neighbours.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <span>

#include "core/random.h"
#include "core/threads.h"

namespace lockstep::near_copies {
namespace {

constexpr int kFrequencies = 8;
constexpr float kSignatureLength = 16000;

int32_t product_of(const Signature& a, const Signature& b) {
  int32_t sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += a[i] * b[i];
  return sum;
}

Signature oriented(const Signature& signature, Orientation orientation) {
  Signature result{};
  for (int v = 0; v < kFrequencies; ++v) {
    for (int u = 0; u < kFrequencies; ++u) {
      const bool changes_sign = (orientation.flips_x && u % 2 == 1) != (orientation.flips_y && v % 2 == 1);
      const int16_t value = signature[v * kFrequencies + u];
      result[orientation.transposes ? u * kFrequencies + v : v * kFrequencies + u] =
          static_cast<int16_t>(changes_sign ? -value : value);
    }
  }
  return result;
}

Orientation inverse_of(Orientation orientation) {
  if (orientation.transposes) std::swap(orientation.flips_x, orientation.flips_y);
  return orientation;
}

/// A form of a signature that is the same in all eight orientations.
Signature without_orientation(const Signature& signature) {
  Signature result{};
  for (int v = 0; v < kFrequencies; ++v) {
    for (int u = 0; u <= v; ++u) {
      const auto [less, more] =
          std::minmax({std::abs(signature[v * kFrequencies + u]), std::abs(signature[u * kFrequencies + v])});
      result[v * kFrequencies + u] = static_cast<int16_t>(more);
      result[u * kFrequencies + v] = static_cast<int16_t>(less);
    }
  }
  return result;
}

void offer(Neighbours& known, const Neighbour& found) {
  if (found.similarity <= known.back().similarity) return;
  if (std::ranges::find(known, found.image, &Neighbour::image) != known.end()) return;

  known.back() = found;
  for (size_t i = known.size() - 1; i > 0 && known[i].similarity > known[i - 1].similarity; --i)
    std::swap(known[i], known[i - 1]);
}

using Cell = std::span<int32_t>;

void compare_all(Cell cell, const std::vector<Signature>& signatures, std::vector<Neighbours>& neighbours) {
  for (size_t i = 1; i < cell.size(); ++i) {
    std::array<Signature, Orientation::kCount> views{};
    for (int k = 0; k < Orientation::kCount; ++k) views[k] = oriented(signatures[cell[i]], Orientation::numbered(k));

    for (const int32_t other : cell.first(i)) {
      int32_t similarity = 0;
      int best = 0;
      for (int k = 0; k < Orientation::kCount; ++k) {
        const int32_t product = product_of(views[k], signatures[other]);
        best = product > similarity ? k : best;
        similarity = std::max(similarity, product);
      }

      const Orientation orientation = Orientation::numbered(best);
      offer(neighbours[other], {cell[i], similarity, orientation});
      offer(neighbours[cell[i]], {other, similarity, inverse_of(orientation)});
    }
  }
}

/// Halves `cell` across the line between two of its images, until the parts are small: a random projection tree
/// (Dasgupta and Freund, 2008).
void cut_into_cells(Cell cell, const std::vector<Signature>& points, Random& random, std::vector<Cell>& cells) {
  constexpr size_t kLargestCell = 256;
  if (cell.size() <= kLargestCell) {
    cells.push_back(cell);
    return;
  }

  const Signature& from = points[cell[random.below(std::ssize(cell))]];
  const Signature& to = points[cell[random.below(std::ssize(cell))]];
  std::vector<std::pair<int32_t, int32_t>> along;
  for (const int32_t image : cell)
    along.emplace_back(product_of(points[image], to) - product_of(points[image], from), image);
  std::ranges::sort(along);
  for (size_t i = 0; i < cell.size(); ++i) cell[i] = along[i].second;

  cut_into_cells(cell.first(cell.size() / 2), points, random, cells);
  cut_into_cells(cell.subspan(cell.size() / 2), points, random, cells);
}

}  // namespace

Signature signature_of(const Plane& plane) {
  std::vector<std::array<float, kFrequencies>> cosines(plane.side);
  for (int x = 0; x < plane.side; ++x) {
    for (int u = 0; u < kFrequencies; ++u)
      cosines[x][u] = std::cos(static_cast<float>(std::numbers::pi * u * (x + 0.5) / plane.side));
  }

  std::array<float, size_t{kFrequencies} * kFrequencies> amounts{};
  for (int y = 0; y < plane.side; ++y) {
    std::array<float, kFrequencies> of_row{};
    for (int x = 0; x < plane.side; ++x) {
      for (int u = 0; u < kFrequencies; ++u) of_row[u] += plane.at(x, y) * cosines[x][u];
    }
    for (size_t i = 0; i < amounts.size(); ++i) amounts[i] += of_row[i % kFrequencies] * cosines[y][i / kFrequencies];
  }

  // The lowest frequencies are the strongest, and those in which the images of a set are most alike. So they are
  // damped.
  for (size_t i = 0; i < amounts.size(); ++i) {
    const size_t u = i % kFrequencies, v = i / kFrequencies;
    amounts[i] *= std::sqrt(static_cast<float>(std::min<size_t>(u * u + v * v, 16)));
  }

  Signature signature{};
  const float length = std::sqrt(std::inner_product(amounts.begin(), amounts.end(), amounts.begin(), 0.0F));
  for (size_t i = 0; length > 0 && i < amounts.size(); ++i)
    signature[i] = static_cast<int16_t>(kSignatureLength * amounts[i] / length);
  return signature;
}

std::vector<Neighbours> find_neighbours(const std::vector<Signature>& signatures, int64_t threads) {
  constexpr int64_t kTrees = 8;

  std::vector<Neighbours> neighbours(signatures.size());
  std::vector<int32_t> images(signatures.size());
  std::iota(images.begin(), images.end(), 0);
  if (std::ssize(images) <= kMostForAllPairs) {
    compare_all(images, signatures, neighbours);
    return neighbours;
  }

  std::vector<Signature> points(signatures.size());
  std::ranges::transform(signatures, points.begin(), without_orientation);
  for (int64_t tree = 0; tree < kTrees; ++tree) {
    Random random(/*seed=*/0, Purpose::kEvaluation, {tree});
    std::vector<Cell> cells;
    cut_into_cells(images, points, random, cells);
    parallel_each(std::ssize(cells), threads, [&](int64_t i) { compare_all(cells[i], signatures, neighbours); });
  }
  return neighbours;
}

}  // namespace lockstep::near_copies
