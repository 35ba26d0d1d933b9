// How blocks share out a channels-last activation, and add up its columns within one launch.
// The block that finishes last adds the sums of the others, in a fixed order. So results repeat bit for bit.
#pragma once

#include <algorithm>

#include "kernels/packs.cuh"

namespace lockstep::kernels {

constexpr int kSummingBlocks = 528;  // Four for each of an H100's multiprocessors.
constexpr int kStreamingBlocks = 4 * kSummingBlocks;

/// A block is `height` rows of `width` packs, and strides down one image's rows. So a thread keeps its channels.
/// An image has `tiles` blocks side by side, and its rows are dealt to `parts` of these.
struct Tiling {
  int64_t images, rows;
  const int32_t* used_rows;
  int channels, lanes, packs, tiles, width, height, parts;

  Tiling(const ColumnShape& shape, int lanes, int most_blocks)
      : images(shape.images),
        rows(shape.rows),
        used_rows(shape.used_rows),
        channels(shape.channels),
        lanes(lanes),
        packs(channels / lanes),
        tiles((packs + kWarp - 1) / kWarp),
        width((packs + tiles - 1) / tiles),
        height(kThreads / width) {
    constexpr int kLeastRowsAThread = 4;
    parts = std::max<int64_t>(1, std::min(rows / (kLeastRowsAThread * height), most_blocks / (tiles * images)));
  }

  dim3 grid() const { return dim3(images * parts * tiles); }

  __device__ int tile() const { return blockIdx.x % tiles; }
  __device__ int part() const { return blockIdx.x / tiles % parts; }
  __device__ int64_t image() const { return blockIdx.x / tiles / parts; }

  __device__ int row() const { return threadIdx.x / width; }
  __device__ int pack() const { return tile() * width + threadIdx.x % width; }
  __device__ bool active() const { return row() < height && pack() < packs; }
  __device__ int channel(int lane) const { return pack() * lanes + lane; }

  // The packs of this thread.
  __device__ int64_t used() const { return used_rows != nullptr ? *used_rows : rows; }
  __device__ int64_t begin() const { return begin(packs); }
  __device__ int64_t end() const { return active() ? (image() * rows + used()) * packs : 0; }
  __device__ int64_t stride() const { return stride(packs); }

  // The same in a slice of a wider activation, whose rows are `row_packs` apart.
  __device__ int64_t begin(int64_t row_packs) const {
    return (image() * rows + part() * height + row()) * row_packs + pack();
  }
  __device__ int64_t stride(int64_t row_packs) const { return row_packs * parts * height; }

  /// For work on each channel of the tile by one thread: this thread's channel, or -1.
  __device__ int own_channel() const {
    const int column = threadIdx.x, channel = tile() * width * lanes + column;
    return column < width * lanes && channel < channels ? channel : -1;
  }

  /// Zeroes this thread's packs in the padding rows.
  template <class Packs>
  __device__ void clear_padding(Packs* out) const {
    for (int64_t i = begin() + used() * packs; i < (image() + 1) * rows * packs; i += stride()) out[i] = {};
  }
};

/// Two plain sums. Like any `Sum` below, it has `kCount` floats in `values`, and can `merge` with another.
struct TwoSums {
  static constexpr int kCount = 2;

  float values[kCount];

  __device__ void merge(const TwoSums& other) {
    for (int i = 0; i < kCount; ++i) values[i] += other.values[i];
  }
};

/// What blocks leave for each other. A counter wraps round when its last block arrives, so each launch finds zeros.
struct BlockScratch {
  static constexpr int kFanIn = 24, kLevels = 2;
  static_assert(kFanIn * kFanIn >= kSummingBlocks);

  float sums[kSummingBlocks][3][kThreads];
  unsigned parts_done[kLevels][kSummingBlocks], tiles_done[ColumnShape::kMostImages];
};

static __device__ BlockScratch block_scratch;  // NOLINT(misc-use-anonymous-namespace): each .cu file has its own.

/// Whether this block is the last of `blocks` to get here. If so, `__ldcg` gives it all that the others have written.
__device__ inline bool arrives_last(unsigned* counter, unsigned blocks) {
  __shared__ bool last;
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();
    last = atomicInc(counter, blocks - 1) == blocks - 1;
    __threadfence();
  }
  __syncthreads();
  return last;
}

/// The sum down this block's rows, for the thread's `own_channel`.
template <class Sum, int kLanes>
__device__ Sum sum_within_block(const Tiling& tiling, const Sum (&mine)[kLanes]) {
  __shared__ Sum sums[kLanes][kThreads];
  for (int k = 0; k < kLanes; ++k) sums[k][threadIdx.x] = mine[k];
  for (int left = tiling.height; left > 1; left = (left + 1) / 2) {
    __syncthreads();
    const int below = threadIdx.x + (left + 1) / 2 * tiling.width;
    for (int k = 0; k < kLanes && tiling.row() < left / 2; ++k) sums[k][threadIdx.x].merge(sums[k][below]);
  }
  __syncthreads();
  return sums[threadIdx.x % kLanes][threadIdx.x / kLanes];
}

/// Adds up the threads' sums over an image's rows, with a tiling of at most `kSummingBlocks`. It is true in one block
/// of each tile, whose threads then have the `total` of their `own_channel`.
template <class Sum, int kLanes>
__device__ bool sum_columns(const Tiling& tiling, const Sum (&mine)[kLanes], Sum& total) {
  constexpr int kFanIn = BlockScratch::kFanIn, kRun = 6;
  total = sum_within_block(tiling, mine);
  const bool has_column = tiling.own_channel() >= 0;
  const int first_block = blockIdx.x - tiling.part() * tiling.tiles;

  // At each level, the sums in every `gap`-th part's place are merged in groups.
  int part = tiling.part();
  for (int level = 0, gap = 1; gap < tiling.parts; ++level, gap *= kFanIn) {
    const auto place_of = [&](int some_part) { return first_block + some_part * tiling.tiles; };
    for (int i = 0; i < Sum::kCount && has_column; ++i)
      block_scratch.sums[place_of(part)][i][threadIdx.x] = total.values[i];

    part -= part % (gap * kFanIn);
    const int left = (tiling.parts - part + gap - 1) / gap, members = left < kFanIn ? left : kFanIn;
    if (!arrives_last(&block_scratch.parts_done[level][place_of(part)], members)) return false;

    // In runs of a few, since a long chain of merges would lose a digit.
    total = {};
    for (int first = 0; first < members && has_column; first += kRun) {
      Sum run{};
      for (int member = first; member < first + kRun; ++member) {
        Sum other{};
        for (int i = 0; i < Sum::kCount && member < members; ++i)
          other.values[i] = __ldcg(&block_scratch.sums[place_of(part + member * gap)][i][threadIdx.x]);
        run.merge(other);
      }
      total.merge(run);
    }
  }
  return true;
}

}  // namespace lockstep::kernels
