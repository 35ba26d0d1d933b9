#include "masks/predict/tiling.h"

#include <malloc.h>

#include <future>

#include "core/threads.h"

namespace lockstep::masks {
namespace {

constexpr int64_t kThumbnailShrink = 4;
constexpr double kPalestTissue = 240;  // A tile whose thumbnail has no darker pixel is taken for empty glass.

bool has_tissue(const Tensor& thumbnail) {
  return thumbnail.to(at::kFloat).mean(2).min().item<double>() < kPalestTissue;
}

/// Runs the network over the grid of tiles.
class Tiler {
 public:
  Tiler(const Canvas& canvas, const Tiling& tiling)
      : canvas_(canvas),
        tiling_(tiling),
        margin_(tiling.with_margins ? tiling.config.stride() / 2 : 0),
        is_one_tile_(std::max(canvas.height, canvas.width) <= tiling.config.tile_size),
        side_(is_one_tile_ ? round_up_side(std::max(canvas.height, canvas.width)) : tiling.config.tile_size),
        kept_(is_one_tile_ ? side_ : tiling.config.stride()),
        rim_((side_ - kept_) / 2) {}

  /// Returns a region with its margin, within the canvas.
  [[nodiscard]] Window around(const Window& region) const {
    return {.top = std::max<int64_t>(0, region.top - margin_),
            .left = std::max<int64_t>(0, region.left - margin_),
            .bottom = std::min(canvas_.height, region.bottom + margin_),
            .right = std::min(canvas_.width, region.right + margin_)};
  }

  /// Returns the values of a window, [H, W, channels]. The tensor is undefined if the window has no tissue.
  [[nodiscard]] Tensor values(const Window& seen) const {
    const std::vector<Tile> tiles = read_tiles(seen);

    Tensor all;
    for (int64_t begin = 0; begin < std::ssize(tiles); begin += tiling_.config.batch_size) {
      const int64_t count = std::min(tiling_.config.batch_size, std::ssize(tiles) - begin);
      std::vector<Tensor> pixels(count);
      for (int64_t i = 0; i < count; ++i) pixels[i] = tiles[begin + i].pixels;
      const Tensor batch = tiling_.network(at::stack(pixels));

      if (!all.defined()) {
        all = at::zeros({seen.height(), seen.width(), batch.size(3)});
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
    // The grid starts a margin before the canvas, so that the margin of each region starts on a grid line.
    const auto first = [&](int64_t start) { return is_one_tile_ || start > 0 ? start : -margin_; };
    std::vector<Tile> tiles;
    for (int64_t y = first(seen.top); y < seen.bottom; y += kept_) {
      for (int64_t x = first(seen.left); x < seen.right; x += kept_) tiles.push_back({.y = y, .x = x});
    }

    parallel_each(std::ssize(tiles), tiling_.threads, [&](int64_t i) {
      Tile& tile = tiles[i];
      const Window square{tile.y - rim_, tile.x - rim_, tile.y - rim_ + side_, tile.x - rim_ + side_};
      const bool is_glass = tiling_.skips_glass && !is_one_tile_ && !has_tissue(canvas_.read(square, kThumbnailShrink));
      if (!is_glass) tile.pixels = canvas_.read(square, /*coarser=*/1);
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
  const Tiling& tiling_;
  int64_t margin_;
  bool is_one_tile_;  // A canvas that fits in one tile is one tile, padded to a multiple of 32, and is kept whole.
  int64_t side_;      // The side of a tile.
  int64_t kept_;      // The side of the middle of a tile, which is all that is kept of it.
  int64_t rim_;       // The width of the rest, on each side.
};

}  // namespace

void each_region(const Canvas& canvas, const Tiling& tiling, const std::function<void(const RegionValues&)>& take) {
  const int64_t side = tiling.config.region_side();
  const Tiler tiler(canvas, tiling);

  std::future<void> finishing;
  for (int64_t top = 0; top < canvas.height; top += side) {
    for (int64_t left = 0; left < canvas.width; left += side) {
      RegionValues region{.square = {.top = top, .left = left, .bottom = top + side, .right = left + side}};
      region.seen = tiler.around(region.square);
      region.values = tiler.values(region.seen);

      if (finishing.valid()) finishing.get();
      finishing = std::async(std::launch::async, [&take, region = std::move(region)]() mutable {
        take(region);

        // Give the memory back at once. Regions differ in size, and the gaps that they leave in the heap would add up.
        region.values.reset();
        ::malloc_trim(0);
      });
    }
  }
  finishing.get();
}

}  // namespace lockstep::masks
