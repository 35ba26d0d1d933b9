// How CUDA blocks divide a channels-last activation among them, and sum its columns within one launch. The block that
// finishes last adds the sums of the others in a fixed order, so results repeat bit for bit.
#pragma once

#include <algorithm>

#include "kernels/packs.cuh"

namespace lockstep::kernels {

/// The most blocks for a launch that sums. It is four for each of an H100's multiprocessors.
constexpr int kSummingBlocks = 528;

/// The most blocks for a launch that only maps elements.
constexpr int kStreamingBlocks = 4 * kSummingBlocks;

/// Assigns the elements of [images, rows, channels] to blocks and threads.
///
/// A pack is `lanes` neighbouring channels, which a thread loads at once. A block is `height` rows of `width` packs. It
/// strides down one image's rows, so each thread stays on the same channels. `tiles` blocks side by side cover the
/// channels, and an image's rows are interleaved among `parts` such sets of blocks.
struct Tiling {
  int64_t images, rows;
  const int32_t* used_rows;
  int channels, lanes, packs, tiles, width, height, parts;

  Tiling(const ColumnShape& shape, int lanes, int max_blocks)
      : images(shape.images),
        rows(shape.rows),
        used_rows(shape.used_rows),
        channels(shape.channels),
        lanes(lanes),
        packs(channels / lanes),
        tiles((packs + kWarp - 1) / kWarp),
        width((packs + tiles - 1) / tiles),
        height(kThreads / width) {
    constexpr int kMinRowsPerThread = 4;
    parts = std::max<int64_t>(1, std::min(rows / (kMinRowsPerThread * height), max_blocks / (tiles * images)));
  }

  dim3 grid() const { return dim3(images * parts * tiles); }

  // The position of this block.
  __device__ int tile() const { return blockIdx.x % tiles; }
  __device__ int part() const { return blockIdx.x / tiles % parts; }
  __device__ int64_t image() const { return blockIdx.x / tiles / parts; }

  // The position of this thread. Threads that fall outside the tile are not active.
  __device__ int row() const { return threadIdx.x / width; }
  __device__ int pack() const { return tile() * width + threadIdx.x % width; }
  __device__ bool active() const { return row() < height && pack() < packs; }
  __device__ int channel(int lane) const { return pack() * lanes + lane; }

  // This thread visits the packs from `begin()` up to `end()`, in steps of `stride()`. `used()` leaves out padding
  // rows.
  __device__ int64_t used() const { return used_rows != nullptr ? *used_rows : rows; }
  __device__ int64_t begin() const { return begin(packs); }
  __device__ int64_t end() const { return active() ? (image() * rows + used()) * packs : 0; }
  __device__ int64_t stride() const { return stride(packs); }

  // The same range in a slice of a wider activation, whose rows are `row_packs` apart.
  __device__ int64_t begin(int64_t row_packs) const {
    return (image() * rows + part() * height + row()) * row_packs + pack();
  }
  __device__ int64_t stride(int64_t row_packs) const { return row_packs * parts * height; }

  /// The channel that this thread handles in work that takes one thread per channel of the tile, or -1 for none.
  __device__ int own_channel() const {
    const int column = threadIdx.x;
    const int channel = tile() * width * lanes + column;
    return column < width * lanes && channel < channels ? channel : -1;
  }

  /// Zeroes this thread's packs in the padding rows.
  template <class Packs>
  __device__ void clear_padding(Packs* out) const {
    for (int64_t i = begin() + used() * packs; i < (image() + 1) * rows * packs; i += stride()) out[i] = {};
  }
};

/// Two plain sums. Like any type that the functions below take as `Sum`, it has `kCount` floats in `values` and can
/// `merge` with another.
struct TwoSums {
  static constexpr int kCount = 2;

  float values[kCount];

  __device__ void merge(const TwoSums& other) {
    for (int i = 0; i < kCount; ++i) values[i] += other.values[i];
  }
};

/// The global memory through which blocks pass their sums. A counter wraps round to zero when its last block arrives,
/// so it is ready for the next launch.
struct BlockScratch {
  // Sums are merged in a tree of `kLevels` levels, with at most `kFanIn` children per node.
  static constexpr int kFanIn = 24;
  static constexpr int kLevels = 2;
  static_assert(kFanIn * kFanIn >= kSummingBlocks);

  float sums[kSummingBlocks][3][kThreads];
  unsigned parts_done[kLevels][kSummingBlocks];
  unsigned tiles_done[ColumnShape::kMostImages];
};

static __device__ BlockScratch block_scratch;  // NOLINT(misc-use-anonymous-namespace): each .cu file has its own.

/// Whether this block is the last of `blocks` to get here. If it is, `__ldcg` shows it all that the others have
/// written.
__device__ inline bool is_last_to_arrive(unsigned* counter, unsigned blocks) {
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

/// Reduces the threads' sums down this block's rows, and returns the sum for this thread's `own_channel`.
template <class Sum, int kLanes>
__device__ Sum sum_within_block(const Tiling& tiling, const Sum (&thread_sums)[kLanes]) {
  __shared__ Sum sums[kLanes][kThreads];
  for (int k = 0; k < kLanes; ++k) sums[k][threadIdx.x] = thread_sums[k];

  for (int left = tiling.height; left > 1; left = (left + 1) / 2) {
    __syncthreads();
    const int below = threadIdx.x + (left + 1) / 2 * tiling.width;
    for (int k = 0; k < kLanes && tiling.row() < left / 2; ++k) sums[k][threadIdx.x].merge(sums[k][below]);
  }

  __syncthreads();
  return sums[threadIdx.x % kLanes][threadIdx.x / kLanes];
}

/// Adds up the threads' sums over an image's rows. The tiling may have at most `kSummingBlocks` blocks. It returns true
/// in exactly one block of each tile, whose threads then hold the `total` of their `own_channel`.
template <class Sum, int kLanes>
__device__ bool sum_columns(const Tiling& tiling, const Sum (&thread_sums)[kLanes], Sum& total) {
  constexpr int kFanIn = BlockScratch::kFanIn;
  constexpr int kRunLength = 6;
  total = sum_within_block(tiling, thread_sums);
  const bool has_column = tiling.own_channel() >= 0;
  const int first_block = blockIdx.x - tiling.part() * tiling.tiles;

  // At each level of the tree, the sums that lie in every `gap`-th part's slot are merged in groups.
  int part = tiling.part();
  for (int level = 0, gap = 1; gap < tiling.parts; ++level, gap *= kFanIn) {
    const auto slot_of = [&](int some_part) { return first_block + some_part * tiling.tiles; };
    for (int i = 0; i < Sum::kCount && has_column; ++i) {
      block_scratch.sums[slot_of(part)][i][threadIdx.x] = total.values[i];
    }

    // Only the last block of a group to arrive goes on.
    part -= part % (gap * kFanIn);
    const int left = (tiling.parts - part + gap - 1) / gap;
    const int members = left < kFanIn ? left : kFanIn;
    if (!is_last_to_arrive(&block_scratch.parts_done[level][slot_of(part)], members)) return false;

    // Merge in short runs, because one long chain of merges would lose a digit.
    total = {};
    for (int first = 0; first < members && has_column; first += kRunLength) {
      Sum run{};
      for (int member = first; member < first + kRunLength; ++member) {
        Sum other{};
        for (int i = 0; i < Sum::kCount && member < members; ++i) {
          other.values[i] = __ldcg(&block_scratch.sums[slot_of(part + member * gap)][i][threadIdx.x]);
        }
        run.merge(other);
      }
      total.merge(run);
    }
  }
  return true;
}

}  // namespace lockstep::kernels
