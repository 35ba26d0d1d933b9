#include "tasks/nuclei/predict/tiling.h"

#include <malloc.h>

#include <future>

#include "core/threads.h"

namespace lockstep::nuclei {
namespace {

constexpr int64_t kThumbnailShrink = 4;
constexpr double kPalestTissue = 240;

/// Part of the canvas.
struct Window {
  int64_t top, left, bottom, right;  ///< The last two are past it.

  [[nodiscard]] bool holds(int64_t y, int64_t x) const { return y >= top && y < bottom && x >= left && x < right; }
};

bool has_tissue(const Tensor& thumbnail) {
  return thumbnail.to(at::kFloat).mean(2).min().item<double>() < kPalestTissue;
}

/// Through the middles of the sides between the nucleus and the rest, so it never touches itself.
std::vector<std::array<double, 2>> trace(const LabelMap& ids, int32_t first) {
  constexpr std::array<std::array<int32_t, 2>, 4> kSteps{
      {{0, 1}, {1, 0}, {0, -1}, {-1, 0}}};  // Clockwise, as (row, column).
  const int32_t id = ids[first];
  int32_t y = first / ids.width, x = first % ids.width;
  std::vector<std::array<double, 2>> corners;
  const auto in_line = [&](const auto& a, const auto& b, const auto& c) {
    return (b[0] - a[0]) * (c[1] - b[1]) == (b[1] - a[1]) * (c[0] - b[0]);
  };
  // The walk keeps the outside on its left, and starts along the top of the first pixel.
  for (size_t heading = 0; corners.empty() || heading != 0 || y * ids.width + x != first;) {
    const auto [ahead_y, ahead_x] = kSteps.at(heading);
    const auto [out_y, out_x] = kSteps.at((heading + 3) % 4);
    const std::array point{x + 0.5 + out_x / 2.0, y + 0.5 + out_y / 2.0};
    if (corners.size() > 1 && in_line(corners.end()[-2], corners.back(), point)) corners.pop_back();
    corners.push_back(point);
    if (ids.at(y + ahead_y + out_y, x + ahead_x + out_x) == id) {
      std::tie(y, x, heading) = std::tuple(y + ahead_y + out_y, x + ahead_x + out_x, (heading + 3) % 4);
    } else if (ids.at(y + ahead_y, x + ahead_x) == id) {
      std::tie(y, x) = std::pair(y + ahead_y, x + ahead_x);
    } else {
      heading = (heading + 1) % 4;
    }
  }
  return corners;
}

/// Runs the network over the grid of tiles.
class Tiler {
 public:
  Tiler(const Canvas& canvas, const Network& network, const PredictConfig& config, int64_t threads)
      : canvas_(canvas),
        network_(network),
        config_(config),
        threads_(threads),
        stride_(config.tile_size - config.overlap) {}

  [[nodiscard]] Window around(const Window& region) const {
    return {std::max<int64_t>(0, region.top - stride_ / 2), std::max<int64_t>(0, region.left - stride_ / 2),
            std::min(canvas_.height, region.bottom + stride_ / 2), std::min(canvas_.width, region.right + stride_ / 2)};
  }

  /// Undefined if it is all background.
  [[nodiscard]] Tensor probabilities(const Window& seen) const {
    // What fits in one tile is one tile. Otherwise only the middle of each is kept.
    const bool whole = std::max(canvas_.height, canvas_.width) <= config_.tile_size;
    const int64_t side = whole ? (std::max(canvas_.height, canvas_.width) + 31) / 32 * 32 : config_.tile_size;
    const int64_t kept = whole ? side : stride_, rim = (side - kept) / 2;
    const auto first = [&](int64_t start) { return whole || start > 0 ? start : -stride_ / 2; };
    std::vector<std::array<int64_t, 2>> corners;
    for (int64_t y = first(seen.top); y < seen.bottom; y += kept) {
      for (int64_t x = first(seen.left); x < seen.right; x += kept) corners.push_back({y, x});
    }
    std::vector<Tensor> tiles(corners.size());
    parallel_each(std::ssize(corners), threads_, [&](int64_t i) {
      const auto read = [&](int64_t coarser) {
        return canvas_.read(corners[i][0] - rim, corners[i][1] - rim, side, coarser);
      };
      if (whole || has_tissue(read(kThumbnailShrink))) tiles[i] = read(1);
    });
    std::erase_if(corners, [&, i = 0](const auto&) mutable { return !tiles[i++].defined(); });
    std::erase_if(tiles, [](const Tensor& tile) { return !tile.defined(); });

    Tensor all;
    for (int64_t begin = 0; begin < std::ssize(tiles); begin += config_.batch_size) {
      const Tensor batch = network_(
          at::stack(at::TensorList(tiles).slice(begin, std::min(config_.batch_size, std::ssize(tiles) - begin))));
      if (!all.defined()) {
        all = at::zeros({seen.bottom - seen.top, seen.right - seen.left, batch.size(3)});
        all.select(2, 0).fill_(1);
      }
      for (int64_t i = 0; i < batch.size(0); ++i) {
        const auto [y, x] = corners[begin + i];
        const int64_t top = std::max(y, seen.top), left = std::max(x, seen.left);
        const Tensor place =
            all.slice(0, top - seen.top, y + kept - seen.top).slice(1, left - seen.left, x + kept - seen.left);
        place.copy_(batch[i].narrow(0, rim + top - y, place.size(0)).narrow(1, rim + left - x, place.size(1)));
      }
    }
    return all;
  }

 private:
  const Canvas& canvas_;
  const Network& network_;
  const PredictConfig& config_;
  int64_t threads_, stride_;
};

/// Gives each nucleus to one region.
class Stitcher {
 public:
  explicit Stitcher(int64_t side) : side_(side) {}

  RegionResult add(const Window& region, const Window& seen, const Tensor& values, const Recipe& recipe) {
    RegionResult result{region.top, region.left, at::zeros({side_, side_}, at::kInt),
                        at::zeros({side_, side_}, at::kInt)};
    auto ids = result.ids.accessor<int32_t, 2>(), classes = result.classes.accessor<int32_t, 2>();
    const auto mark = [&](const Mark& pixel) {
      if (int32_t& id = ids[pixel.y - region.top][pixel.x - region.left]; id == 0) {
        id = pixel.id;
        classes[pixel.y - region.top][pixel.x - region.left] = pixel.label;
      }
    };
    const Key own = key_of(region.top, region.left);
    for (const Mark& pixel : left_for_[own]) mark(pixel);
    left_for_.erase(own);
    if (!values.defined()) return result;

    const Probabilities probabilities(values);
    const std::vector<Nucleus> nuclei = probabilities.nuclei(recipe);
    const LabelMap local = probabilities.labelling(nuclei).ids;
    for (const auto& [pixels, label, score] : nuclei) {
      std::vector<Mark> marks;
      int64_t inside = 0, taken = 0;
      for (const int32_t pixel : pixels) {
        const Mark& next =
            marks.emplace_back(seen.top + pixel / local.width, seen.left + pixel % local.width, count_ + 1, label);
        if (!region.holds(next.y, next.x)) continue;
        ++inside;
        taken += ids[next.y - region.top][next.x - region.left] == 0 ? 0 : 1;
      }
      if (2 * taken >= inside) continue;
      for (const Mark& pixel : marks) {
        if (const Key key = key_of(pixel.y, pixel.x); key > own) left_for_[key].push_back(pixel);
        if (region.holds(pixel.y, pixel.x)) mark(pixel);
      }
      const Bounds bounds(pixels, local.width);
      const auto top = static_cast<double>(seen.top), left = static_cast<double>(seen.left);
      result.nuclei.push_back({++count_, label, score, left + bounds.column + 0.5, top + bounds.row + 0.5,
                               std::ssize(pixels), trace(local, pixels[0])});
      for (auto& [x, y] : result.nuclei.back().corners) std::tie(x, y) = std::pair(x + left, y + top);
    }
    return result;
  }

 private:
  using Key = std::pair<int64_t, int64_t>;

  struct Mark {
    int64_t y, x;
    int32_t id, label;
  };

  [[nodiscard]] Key key_of(int64_t y, int64_t x) const { return {y / side_, x / side_}; }

  int64_t side_;
  int32_t count_ = 0;
  std::map<Key, std::vector<Mark>> left_for_;
};

}  // namespace

int64_t region_side(const PredictConfig& config) { return config.region_tiles * (config.tile_size - config.overlap); }

void find_nuclei(const Canvas& canvas, const Network& network, const Recipe& recipe, const PredictConfig& config,
                 int64_t threads, const std::function<void(const RegionResult&)>& take) {
  const int64_t side = region_side(config);
  const Tiler tiler(canvas, network, config, threads);
  Stitcher stitcher(side);
  std::future<void> finishing;  // One region's watershed runs while the network is on the next.
  for (int64_t top = 0; top < canvas.height; top += side) {
    for (int64_t left = 0; left < canvas.width; left += side) {
      const Window region{top, left, top + side, left + side}, seen = tiler.around(region);
      Tensor values = tiler.probabilities(seen);
      if (finishing.valid()) finishing.get();
      finishing = std::async(std::launch::async, [&, region, seen, values = std::move(values)]() mutable {
        take(stitcher.add(region, seen, std::exchange(values, {}), recipe));
        ::malloc_trim(0);  // Regions differ in size, and the gaps that they leave would add up.
      });
    }
  }
  finishing.get();
}

}  // namespace lockstep::nuclei
