#include "tasks/nuclei/predict/tiling.h"

#include <malloc.h>

#include <future>

#include "core/threads.h"

namespace lockstep::nuclei {
namespace {

constexpr int64_t kThumbnailShrink = 4;
constexpr double kPalestTissue = 240;  // A tile whose thumbnail has no darker pixel is taken for empty glass.

/// A rectangle of the canvas. `bottom` and `right` lie just outside it.
struct Window {
  int64_t top, left, bottom, right;

  [[nodiscard]] bool holds(int64_t y, int64_t x) const { return y >= top && y < bottom && x >= left && x < right; }
};

bool has_tissue(const Tensor& thumbnail) {
  return thumbnail.to(at::kFloat).mean(2).min().item<double>() < kPalestTissue;
}

using Point = std::array<double, 2>;  // (x, y)

bool are_collinear(const Point& a, const Point& b, const Point& c) {
  return (b[0] - a[0]) * (c[1] - b[1]) == (b[1] - a[1]) * (c[0] - b[0]);
}

/// Traces the outline of the nucleus whose first pixel is `first`. The polygon runs through the midpoints of the pixel
/// sides between the nucleus and the rest, so it never touches itself.
std::vector<Point> trace_outline(const LabelMap& ids, int32_t first) {
  // The four headings in clockwise order, as steps of (row, column).
  constexpr std::array<std::array<int32_t, 2>, 4> kSteps{{{0, 1}, {1, 0}, {0, -1}, {-1, 0}}};
  const int32_t id = ids[first];

  // The walk keeps the outside on its left. It starts along the top of the first pixel, and ends when it is back there.
  int32_t y = first / ids.width;
  int32_t x = first % ids.width;
  size_t heading = 0;
  std::vector<Point> corners;
  while (corners.empty() || heading != 0 || y * ids.width + x != first) {
    const size_t to_the_left = (heading + 3) % 4;
    const auto [ahead_y, ahead_x] = kSteps.at(heading);
    const auto [out_y, out_x] = kSteps.at(to_the_left);

    const Point point{x + 0.5 + out_x / 2.0, y + 0.5 + out_y / 2.0};
    if (corners.size() > 1 && are_collinear(corners[corners.size() - 2], corners.back(), point)) corners.pop_back();
    corners.push_back(point);

    // Turn left if the nucleus goes on there, or else go straight, or else turn right.
    if (ids.at(y + ahead_y + out_y, x + ahead_x + out_x) == id) {
      y += ahead_y + out_y;
      x += ahead_x + out_x;
      heading = to_the_left;
    } else if (ids.at(y + ahead_y, x + ahead_x) == id) {
      y += ahead_y;
      x += ahead_x;
    } else {
      heading = (heading + 1) % 4;
    }
  }
  return corners;
}

/// Describes a nucleus in the canvas's coordinates. `local` is the instance map of the window `seen`.
Outline outline_of(const Nucleus& nucleus, int32_t id, const LabelMap& local, const Window& seen) {
  const auto top = static_cast<double>(seen.top);
  const auto left = static_cast<double>(seen.left);
  std::vector<Point> corners = trace_outline(local, nucleus.pixels[0]);
  for (auto& [x, y] : corners) {
    x += left;
    y += top;
  }

  const Bounds bounds(nucleus.pixels, local.width);
  return {.id = id,
          .label = nucleus.label,
          .score = nucleus.score,
          .x = left + bounds.column + 0.5,
          .y = top + bounds.row + 0.5,
          .area = std::ssize(nucleus.pixels),
          .corners = std::move(corners)};
}

/// Runs the network over the grid of tiles.
class Tiler {
 public:
  Tiler(const Canvas& canvas, const Network& network, const PredictConfig& config, int64_t threads)
      : canvas_(canvas),
        network_(network),
        config_(config),
        threads_(threads),
        stride_(config.tile_size - config.overlap),
        is_one_tile_(std::max(canvas.height, canvas.width) <= config.tile_size),
        side_(is_one_tile_ ? (std::max(canvas.height, canvas.width) + 31) / 32 * 32 : config.tile_size),
        kept_(is_one_tile_ ? side_ : stride_),
        rim_((side_ - kept_) / 2) {}

  /// Returns a region with a margin of half a stride, within the canvas.
  [[nodiscard]] Window around(const Window& region) const {
    const int64_t margin = stride_ / 2;
    return {.top = std::max<int64_t>(0, region.top - margin),
            .left = std::max<int64_t>(0, region.left - margin),
            .bottom = std::min(canvas_.height, region.bottom + margin),
            .right = std::min(canvas_.width, region.right + margin)};
  }

  /// Returns the probabilities of a window, [H, W, channels]. The tensor is undefined if the window has no tissue.
  [[nodiscard]] Tensor probabilities(const Window& seen) const {
    const std::vector<Tile> tiles = read_tiles(seen);

    Tensor all;
    for (int64_t begin = 0; begin < std::ssize(tiles); begin += config_.batch_size) {
      const int64_t count = std::min(config_.batch_size, std::ssize(tiles) - begin);
      std::vector<Tensor> pixels(count);
      for (int64_t i = 0; i < count; ++i) pixels[i] = tiles[begin + i].pixels;
      const Tensor batch = network_(at::stack(pixels));

      if (!all.defined()) {
        all = at::zeros({seen.bottom - seen.top, seen.right - seen.left, batch.size(3)});
        all.select(2, 0).fill_(1);  // Where no tile lands, all is background.
      }
      for (int64_t i = 0; i < batch.size(0); ++i) paste(tiles[begin + i], batch[i], seen, all);
    }
    return all;
  }

 private:
  struct Tile {
    int64_t y, x;  ///< The corner of the part that is kept.
    Tensor pixels;
  };

  /// Reads the tiles that cover a window, except those that show no tissue.
  [[nodiscard]] std::vector<Tile> read_tiles(const Window& seen) const {
    // The grid starts half a stride before the canvas, so that the margin of each region starts on a grid line.
    const auto first = [&](int64_t start) { return is_one_tile_ || start > 0 ? start : -stride_ / 2; };
    std::vector<Tile> tiles;
    for (int64_t y = first(seen.top); y < seen.bottom; y += kept_) {
      for (int64_t x = first(seen.left); x < seen.right; x += kept_) tiles.push_back({.y = y, .x = x});
    }

    parallel_each(std::ssize(tiles), threads_, [&](int64_t i) {
      Tile& tile = tiles[i];
      const auto read = [&](int64_t coarser) { return canvas_.read(tile.y - rim_, tile.x - rim_, side_, coarser); };
      if (is_one_tile_ || has_tissue(read(kThumbnailShrink))) tile.pixels = read(/*coarser=*/1);
    });
    std::erase_if(tiles, [](const Tile& tile) { return !tile.pixels.defined(); });
    return tiles;
  }

  /// Copies the middle of the network's `output` for a tile into `all`, which covers the window `seen`.
  void paste(const Tile& tile, const Tensor& output, const Window& seen, const Tensor& all) const {
    const int64_t top = std::max(tile.y, seen.top);
    const int64_t left = std::max(tile.x, seen.left);
    const Tensor place =
        all.slice(0, top - seen.top, tile.y + kept_ - seen.top).slice(1, left - seen.left, tile.x + kept_ - seen.left);
    place.copy_(output.narrow(0, rim_ + top - tile.y, place.size(0)).narrow(1, rim_ + left - tile.x, place.size(1)));
  }

  const Canvas& canvas_;
  const Network& network_;
  const PredictConfig& config_;
  int64_t threads_;
  int64_t stride_;
  bool is_one_tile_;  // A canvas that fits in one tile is one tile, padded to a multiple of 32, and is kept whole.
  int64_t side_;      // The side of a tile.
  int64_t kept_;      // The side of the middle of a tile, which is all that is kept of it.
  int64_t rim_;       // The width of the rest, on each side.
};

/// Turns the probabilities of each region into nuclei, and gives each nucleus to exactly one region. Regions must come
/// in row-major order.
class Stitcher {
 public:
  explicit Stitcher(int64_t side) : side_(side) {}

  /// `values` are the probabilities of the window `seen`, which is `region` and its margin.
  RegionResult add(const Window& region, const Window& seen, const Tensor& values, const Recipe& recipe) {
    RegionResult result{.top = region.top,
                        .left = region.left,
                        .ids = at::zeros({side_, side_}, at::kInt),
                        .classes = at::zeros({side_, side_}, at::kInt)};
    auto ids = result.ids.accessor<int32_t, 2>();
    auto classes = result.classes.accessor<int32_t, 2>();
    const auto is_taken = [&](const Mark& pixel) { return ids[pixel.y - region.top][pixel.x - region.left] != 0; };
    const auto paint_if_free = [&](const Mark& pixel) {
      if (is_taken(pixel)) return;
      ids[pixel.y - region.top][pixel.x - region.left] = pixel.id;
      classes[pixel.y - region.top][pixel.x - region.left] = pixel.label;
    };

    // The nuclei of earlier regions that reach into this one come first.
    const Key own = key_of(region.top, region.left);
    for (const Mark& pixel : left_for_[own]) paint_if_free(pixel);
    left_for_.erase(own);
    if (!values.defined()) return result;

    const Probabilities probabilities(values);
    const std::vector<Nucleus> nuclei = probabilities.nuclei(recipe);
    const LabelMap local = probabilities.labelling(nuclei).ids;
    for (const Nucleus& nucleus : nuclei) {
      const int32_t id = count_ + 1;
      const std::vector<Mark> marks = marks_of(nucleus, id, local, seen);

      // Skip it if it lies wholly in the margin, or if an earlier region has taken half of its pixels in this one.
      int64_t inside = 0, taken = 0;
      for (const Mark& pixel : marks) {
        if (!region.holds(pixel.y, pixel.x)) continue;
        ++inside;
        if (is_taken(pixel)) ++taken;
      }
      if (2 * taken >= inside) continue;

      for (const Mark& pixel : marks) {
        const Key key = key_of(pixel.y, pixel.x);
        if (key > own) left_for_[key].push_back(pixel);
        if (region.holds(pixel.y, pixel.x)) paint_if_free(pixel);
      }
      result.nuclei.push_back(outline_of(nucleus, id, local, seen));
      ++count_;
    }
    return result;
  }

 private:
  using Key = std::pair<int64_t, int64_t>;  // The row and the column of a region.

  /// One pixel of a nucleus, in the canvas's coordinates.
  struct Mark {
    int64_t y, x;
    int32_t id, label;
  };

  static std::vector<Mark> marks_of(const Nucleus& nucleus, int32_t id, const LabelMap& local, const Window& seen) {
    std::vector<Mark> marks;
    marks.reserve(nucleus.pixels.size());
    for (const int32_t pixel : nucleus.pixels) {
      marks.push_back({.y = seen.top + pixel / local.width,
                       .x = seen.left + pixel % local.width,
                       .id = id,
                       .label = nucleus.label});
    }
    return marks;
  }

  [[nodiscard]] Key key_of(int64_t y, int64_t x) const { return {y / side_, x / side_}; }

  int64_t side_;
  int32_t count_ = 0;
  std::map<Key, std::vector<Mark>> left_for_;  // The pixels that each later region has yet to paint.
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
      const Window region{.top = top, .left = left, .bottom = top + side, .right = left + side};
      const Window seen = tiler.around(region);
      Tensor values = tiler.probabilities(seen);

      if (finishing.valid()) finishing.get();
      finishing = std::async(std::launch::async, [&, region, seen, values = std::move(values)]() mutable {
        take(stitcher.add(region, seen, values, recipe));

        // Give the memory back at once. Regions differ in size, and the gaps that they leave in the heap would add up.
        values.reset();
        ::malloc_trim(0);
      });
    }
  }
  finishing.get();
}

}  // namespace lockstep::nuclei
