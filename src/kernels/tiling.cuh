// How CUDA blocks and their threads divide a channels-last activation among them.
#pragma once

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "kernels/packs.cuh"

namespace lockstep::kernels {

/// The most channels that one block covers.
constexpr int kMostColumns = 64;

/// The most blocks of a launch whose blocks share their sums.
constexpr int kMostSummingBlocks = 1056;

/// What a launch does with the rows.
enum class Sweep : uint8_t {
  kMaps,  ///< It only maps elements, from the first row to the last.
  kSums,  ///< It sums down the columns too. It starts at the last row, which its producer has left in the L2 cache.
};

/// Assigns the elements of [images, rows, channels] to blocks and threads.
///
/// A pack is `lanes` neighbouring channels, which a thread loads at once. A block is `height` rows of `width` packs. It
/// strides down one image's rows, so each thread stays on the same channels. `tiles` blocks side by side cover the
/// channels, and an image's rows are dealt in stretches to `parts` such sets of blocks.
struct Tiling {
  /// A thread loads this many rows before it uses any, since memory reaches its speed only with many loads under way.
  static constexpr int kRowsAtOnce = 4;

  /// Rows are counted in 32 bits, over all images.
  static constexpr int64_t kMostRows = 1 << 30;

  int images, rows;
  const int32_t* used_rows;
  int channels, lanes, packs, tiles, width, height, parts;
  int fan_in;  ///< How many parts' sums one block adds up. If that is not all of them, it takes two rounds.
  bool backwards, on_side_stream;

  Tiling(const ColumnShape& shape, int lanes, Sweep sweep)
      : images(static_cast<int>(shape.images)),
        rows(static_cast<int>(shape.rows)),
        used_rows(shape.used_rows),
        channels(shape.channels),
        lanes(lanes),
        packs(channels / lanes),
        tiles(divided_up(channels, kMostColumns)),
        width(divided_up(packs, tiles)),
        height(kThreads / width),
        backwards(sweep == Sweep::kSums),
        on_side_stream(shape.on_side_stream) {
    if (shape.images * shape.rows > kMostRows)
      throw std::length_error("a layer takes at most 2^30 pixels or rows at once");

    // Every part gets the same number of stretches, as nearly as can be.
    const auto stretches = std::max(1, divided_up(rows, kRowsAtOnce * height));
    const auto most_parts = static_cast<int>(std::max<int64_t>(1, most_blocks(sweep, stretches) / tiles / images));
    parts = divided_up(stretches, divided_up(stretches, most_parts));

    constexpr int kMostSumsOfThread = 32;
    const bool takes_one_round = parts <= kMostSumsOfThread * (kThreads / columns());
    fan_in = takes_one_round ? parts : static_cast<int>(std::ceil(std::sqrt(parts)));
  }

  /// The numbers suit the 132 multiprocessors of an H100, each of which holds two blocks or more. They are the same on
  /// every GPU, since they decide the order of the sums.
  int64_t most_blocks(Sweep sweep, int64_t stretches) const {
    constexpr int kBlocksAtOnce = 264;
    constexpr int kStretchesOfBlock = 4;
    if (sweep == Sweep::kMaps)
      return std::max<int64_t>(4 * kBlocksAtOnce, stretches * tiles * images / kStretchesOfBlock);

    // Blocks that share one image's sums all run at once, so that they sweep its rows together and leave few sums.
    return images == 1 ? kBlocksAtOnce : kMostSummingBlocks;
  }

  dim3 grid() const { return dim3(int64_t{images} * parts * tiles); }

  /// The channels of a tile. The last tile may have fewer.
  LOCKSTEP_HOST_DEVICE int columns() const { return width * lanes; }

  // The position of this block.
  __device__ int tile() const { return blockIdx.x % tiles; }
  __device__ int part() const { return blockIdx.x / tiles % parts; }
  __device__ int image() const {
    const int turn = blockIdx.x / tiles / parts;
    return backwards ? images - 1 - turn : turn;
  }

  // The position of this thread. Threads that fall outside the tile are not active.
  __device__ int row() const { return threadIdx.x / width; }
  __device__ int pack() const { return tile() * width + threadIdx.x % width; }
  __device__ bool active() const { return row() < height && pack() < packs; }

  /// The rows of an image that are not padding.
  __device__ int used() const { return used_rows != nullptr ? *used_rows : rows; }

  /// The number of this thread's pack in a row, which is counted over all images.
  __device__ int64_t index(int row) const { return int64_t{row} * packs + pack(); }

  /// Another numbering of the packs, in which those of a tile lie together.
  __device__ int64_t index_by_tile(int row) const {
    const int first = tile() * width;
    const int own_width = packs - first < width ? packs - first : width;
    return int64_t{first} * images * rows + (pack() - first) + int64_t{row} * own_width;
  }

  /// The channel that this thread handles in work that takes one thread per channel of the tile, or -1 for none.
  __device__ int own_channel() const {
    const int column = threadIdx.x;
    const int channel = tile() * columns() + column;
    return column < columns() && channel < channels ? channel : -1;
  }

  /// Calls `use(row, load(row))` for each used row of this thread, with rows counted over all images. `load` should do
  /// nothing but load, and may be called twice for a row.
  template <class Load, class Use>
  __device__ void each_row(const Load& load, const Use& use) const {
    const int count = active() ? used() : 0;
    const int start = image() * rows + (backwards ? count - 1 : 0);
    const int direction = backwards ? -1 : 1;

    const int stretch = kRowsAtOnce * height;
    for (int first = part() * stretch + row(); first < count; first += parts * stretch) {
      decltype(load(0)) loaded[kRowsAtOnce];
#pragma unroll
      for (int k = 0; k < kRowsAtOnce; ++k) {
        const int turn = first + k * height;
        loaded[k] = load(start + direction * (turn < count ? turn : first));
      }
#pragma unroll
      for (int k = 0; k < kRowsAtOnce; ++k) {
        const int turn = first + k * height;
        if (turn < count) use(start + direction * turn, loaded[k]);
      }
    }
  }

  /// Fills `of_lanes` with `constants(channel)` for this thread's channels. One thread works out each channel's, so the
  /// block waits for memory only once. All of its threads must call this, and only once for each type of `Column`.
  template <class Column, int kLanes, class Constants>
  __device__ void find_constants(Column (&of_lanes)[kLanes], const Constants& constants) const {
    __shared__ Column of_tile[kMostColumns];
    if (own_channel() >= 0) of_tile[threadIdx.x] = constants(own_channel());
    __syncthreads();
    for (int k = 0; k < kLanes; ++k) of_lanes[k] = active() ? of_tile[threadIdx.x % width * kLanes + k] : Column{};
  }

  /// Zeroes this thread's packs in the padding rows.
  template <class Packs>
  __device__ void clear_padding(Packs* out) const {
    for (int turn = used() + part() * height + row(); active() && turn < rows; turn += parts * height) {
      out[index(image() * rows + turn)] = {};
    }
  }
};

}  // namespace lockstep::kernels
