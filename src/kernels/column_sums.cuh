// How CUDA blocks sum the columns of an activation within one launch. The block that finishes last adds the sums of the
// others in a fixed order, so results repeat bit for bit.
#pragma once

#include "kernels/tiling.cuh"

namespace lockstep::kernels {

struct alignas(8) TwoSums {
  static constexpr int kCount = 2;

  float values[kCount];

  __device__ void merge(const TwoSums& other) {
    for (int i = 0; i < kCount; ++i) values[i] += other.values[i];
  }
};

/// The global memory through which blocks pass their sums. A counter wraps round to zero when its last block arrives,
/// so it is ready for the next launch.
struct BlockScratch {
  static constexpr int kRounds = 2;

  float sums[kMostSummingBlocks][TwoSums::kCount][kMostColumns];
  unsigned parts_done[kRounds][kMostSummingBlocks];
  unsigned tiles_done[ColumnShape::kMostImages];
};

static __device__ BlockScratch scratch_of_streams[2];  // NOLINT(misc-use-anonymous-namespace)

__device__ inline BlockScratch& scratch_for(const Tiling& tiling) {
  return scratch_of_streams[tiling.on_side_stream ? 1 : 0];
}

/// Whether this block is the last of `blocks` to get here. If it is, `__ldcg` shows it all that the others have
/// written.
__device__ inline bool is_last_to_arrive(unsigned* counter, unsigned blocks) {
  __shared__ bool last;

  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();
    last = atomicInc(counter, blocks - 1) == blocks - 1;
    __threadfence();
  }
  __syncthreads();
  return last;
}

/// Sums `term(i, column)` over all i below `count`, for each column of the tile. The block's threads form teams of one
/// thread per column, which take the terms in turn. All must call this, and those of the first team get the sums.
template <class Term>
__device__ TwoSums sum_by_teams(const Tiling& tiling, int count, const Term& term) {
  constexpr int kRunLength = 8;  // The loads of a run are under way together, and short runs lose fewer digits.
  const int teams = kThreads / tiling.columns();
  const int team = threadIdx.x / tiling.columns();
  const int column = threadIdx.x % tiling.columns();

  TwoSums own{};
  for (int first = team; team < teams && first < count; first += kRunLength * teams) {
    TwoSums terms[kRunLength] = {}, run{};
#pragma unroll
    for (int k = 0; k < kRunLength; ++k) {
      if (first + k * teams < count) terms[k] = term(first + k * teams, column);
    }
    for (const TwoSums& each : terms) run.merge(each);
    own.merge(run);
  }

  __shared__ TwoSums sums[kThreads];
  for (int left = teams; left > 1; left = (left + 1) / 2) {
    const int kept = (left + 1) / 2;
    if (team >= kept && team < left) sums[threadIdx.x] = own;
    __syncthreads();
    if (team + kept < left) own.merge(sums[threadIdx.x + kept * tiling.columns()]);
  }
  return own;
}

/// Adds up the threads' sums over an image's rows. The tiling must be one that sums. This returns true in exactly one
/// block of each tile, whose threads then hold the `total` of their `own_channel`.
template <int kLanes>
__device__ bool sum_columns(const Tiling& tiling, const TwoSums (&thread_sums)[kLanes], TwoSums& total) {
  // The two spare places put the lanes of a pack into different banks.
  __shared__ TwoSums of_threads[kLanes][kThreads + 2];
  for (int k = 0; k < kLanes; ++k) of_threads[k][threadIdx.x] = thread_sums[k];
  __syncthreads();
  total = sum_by_teams(tiling, tiling.height, [&](int row, int column) {
    return of_threads[column % kLanes][row * tiling.width + column / kLanes];
  });

  // In each round, the sums that lie in every `gap`-th part's slot are merged in groups.
  BlockScratch& scratch = scratch_for(tiling);
  const int first_block = blockIdx.x - tiling.part() * tiling.tiles;
  const auto slot_of = [&](int some_part) { return first_block + some_part * tiling.tiles; };
  int part = tiling.part();
  for (int round = 0, gap = 1; gap < tiling.parts; ++round, gap *= tiling.fan_in) {
    for (int i = 0; i < TwoSums::kCount && static_cast<int>(threadIdx.x) < tiling.columns(); ++i) {
      scratch.sums[slot_of(part)][i][threadIdx.x] = total.values[i];
    }

    // Only the last block of a group to arrive goes on.
    part -= part % (gap * tiling.fan_in);
    const int left = divided_up(tiling.parts - part, gap);
    const int members = left < tiling.fan_in ? left : tiling.fan_in;
    if (!is_last_to_arrive(&scratch.parts_done[round][slot_of(part)], members)) return false;

    total = sum_by_teams(tiling, members, [&](int member, int column) {
      const auto& sums = scratch.sums[slot_of(part + member * gap)];
      return TwoSums{__ldcg(&sums[0][column]), __ldcg(&sums[1][column])};
    });
  }
  return true;
}

}  // namespace lockstep::kernels
