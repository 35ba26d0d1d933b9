// The CUDA kernels of `LayerNorm`. A team of neighbouring threads takes one row, and holds it in registers.
//
// Each load and store looks up its tensor's type at run time, alike in all threads. So 16-bit branches join and leave a
// 32-bit residual stream without a separate cast.
#include "kernels/packs.cuh"

namespace lockstep::kernels {
namespace {

/// Where a thread's share of a row lies. It takes every `team`-th pack, and at most `kHeld` of them.
template <int kLanes, int kHeld>
struct RowShare {
  using Values = Pack<float, kLanes>[kHeld];

  int team;  ///< A power of two, up to a warp.
  int packs;

  __device__ int member() const { return threadIdx.x % team; }
  __device__ int pack(int held) const { return member() + held * team; }
  __device__ bool has(int held) const { return pack(held) < packs; }

  /// Calls `visit(held, lane)` for each element of the share.
  template <class Visit>
  __device__ void each(const Visit& visit) const {
#pragma unroll
    for (int held = 0; held < kHeld; ++held) {
      if (!has(held)) continue;
      for (int k = 0; k < kLanes; ++k) visit(held, k);
    }
  }

  /// Adds the share of a row of `from` to `values`. An absent array adds nothing.
  __device__ void add(AnyFloats from, int64_t row, Values& values) const {
    if (from.data == nullptr) return;
    if (from.element == Element::kFloat32) return add<float>(from.data, row, values);
    if (from.element == Element::kFloat16) return add<__half>(from.data, row, values);
    add<__nv_bfloat16>(from.data, row, values);
  }

  template <class T>
  __device__ void add(const void* from, int64_t row, Values& values) const {
    Loaded<T, kLanes> loaded[kHeld];
#pragma unroll
    for (int held = 0; held < kHeld; ++held) loaded[held] = {has(held) ? from : nullptr, row * packs + pack(held)};
    each([&](int held, int k) { values[held].lane[k] += loaded[held][k]; });
  }

  /// Reads the share of a weight or a bias, which need not be aligned.
  __device__ float of_channel(const float* numbers, int held, int k) const { return numbers[pack(held) * kLanes + k]; }

  __device__ void write(AnyFloats to, int64_t row, const Values& values) const {
    if (to.data == nullptr) return;
#pragma unroll
    for (int held = 0; held < kHeld; ++held) {
      if (has(held)) store(to, row * packs + pack(held), values[held]);
    }
  }

  __device__ void drop_out(const DropoutMask& mask, int64_t row, Values& values) const {
    if (mask.key == nullptr) return;
    each([&](int held, int k) {
      values[held].lane[k] *= dropout_factor(mask, static_cast<uint64_t>(row * packs + pack(held)) * kLanes + k);
    });
  }

  /// Reads the share of x + dropout(other) into `values`, which must hold zeros.
  __device__ void read_input(const LayerNormRows& in, int64_t row, Values& values) const {
    add(in.other, row, values);
    drop_out(in.dropout, row, values);
    add(in.x, row, values);
  }

  /// The mean of `term(held, lane)` over the row. All threads of the warp must call this.
  template <class Term>
  __device__ float mean(const Term& term) const {
    float sum = 0;
    each([&](int held, int k) { sum += term(held, k); });
    for (int mask = team / 2; mask > 0; mask /= 2) sum += __shfl_xor_sync(~0U, sum, mask);
    return sum / static_cast<float>(packs * kLanes);
  }
};

template <int kLanes, int kHeld>
__global__ void __launch_bounds__(kThreads)
    normalise_row(RowShare<kLanes, kHeld> share, LayerNormRows in, LayerNormForward out) {
  // A team past the last row goes through the motions, since its warp needs it for the shuffles.
  const int64_t own_row = int64_t{blockIdx.x} * (kThreads / share.team) + threadIdx.x / share.team;
  const int64_t row = own_row < in.rows ? own_row : 0;

  Pack<float, kLanes> values[kHeld] = {};
  share.read_input(in, row, values);
  const float mean = share.mean([&](int held, int k) { return values[held].lane[k]; });
  share.each([&](int held, int k) { values[held].lane[k] -= mean; });
  const float variance = share.mean([&](int held, int k) { return values[held].lane[k] * values[held].lane[k]; });
  const float inverse_std = rsqrtf(variance + out.epsilon);
  if (own_row >= in.rows) return;

  if (share.member() == 0) {
    in.statistics[2 * row] = mean;
    in.statistics[2 * row + 1] = inverse_std;
  }
  share.each([&](int held, int k) {
    float& value = values[held].lane[k];
    value = value * inverse_std * share.of_channel(in.weight, held, k) + share.of_channel(out.bias, held, k);
  });

  share.write(out.y.stream, row, values);
  share.write(out.y.plain, row, values);
  if (out.y.placed.data == nullptr) return;
  share.add(out.positions, row % out.position_rows, values);
  share.write(out.y.placed, row, values);
}

/// Adds up the threads' `sums` over the block's teams, and stores one number for each channel.
template <int kLanes, int kHeld>
__device__ void store_block_sums(const RowShare<kLanes, kHeld>& share, Pack<float, kLanes> (&sums)[kHeld], float* out) {
  __shared__ Pack<float, kLanes> of_warps[kThreads / kWarp][kHeld * kWarp];

  // First the teams of a warp, and then the warps.
  for (int mask = share.team; mask < kWarp; mask *= 2) {
#pragma unroll
    for (int held = 0; held < kHeld; ++held) {
      for (float& sum : sums[held].lane) sum += __shfl_xor_sync(~0U, sum, mask);
    }
  }

  __syncthreads();  // Wait until all threads have read the sums of the previous call.
  if (static_cast<int>(threadIdx.x % kWarp) < share.team) {
#pragma unroll
    for (int held = 0; held < kHeld; ++held) of_warps[threadIdx.x / kWarp][share.pack(held)] = sums[held];
  }
  __syncthreads();

  for (int c = threadIdx.x; c < share.packs * kLanes; c += kThreads) {
    float total = 0;
    for (const auto& of_warp : of_warps) total += of_warp[c / kLanes].lane[c % kLanes];
    out[c] = total;
  }
}

/// Writes the gradients of x and of other, and this block's part of those of the weight and the bias.
template <int kLanes, int kHeld>
__global__ void __launch_bounds__(kThreads, kHeld* kLanes <= 16 ? 2 : 1)
    row_gradient(RowShare<kLanes, kHeld> share, LayerNormRows in, LayerNormBackward out) {
  Pack<float, kLanes> dweight[kHeld] = {}, dbias[kHeld] = {};

  const int teams = kThreads / share.team;
  for (int64_t first = int64_t{blockIdx.x} * teams; first < in.rows; first += int64_t{out.parts} * teams) {
    const bool has_row = first + threadIdx.x / share.team < in.rows;
    const int64_t row = has_row ? first + threadIdx.x / share.team : 0;
    const float mean = in.statistics[2 * row];
    const float inverse_std = in.statistics[2 * row + 1];

    Pack<float, kLanes> values[kHeld] = {}, g[kHeld] = {};
    share.read_input(in, row, values);
    if (has_row) {
      share.add(out.dy.stream, row, g);
      share.add(out.dy.plain, row, g);
      share.add(out.dy.placed, row, g);
    }
    share.each([&](int held, int k) {
      float& value = values[held].lane[k];
      value = (value - mean) * inverse_std;
      dweight[held].lane[k] += g[held].lane[k] * value;
      dbias[held].lane[k] += g[held].lane[k];
      g[held].lane[k] *= share.of_channel(in.weight, held, k);
    });

    // The offset and the slope carry the gradient through the row's mean and variance.
    const float offset = share.mean([&](int held, int k) { return g[held].lane[k]; });
    const float slope = share.mean([&](int held, int k) { return g[held].lane[k] * values[held].lane[k]; });
    if (!has_row) continue;

    share.each([&](int held, int k) {
      g[held].lane[k] = (g[held].lane[k] - offset - values[held].lane[k] * slope) * inverse_std;
    });
    share.write(out.dx, row, g);
    share.drop_out(in.dropout, row, g);
    share.write(out.dother, row, g);
  }

  float* sums = out.part_sums + int64_t{blockIdx.x} * 2 * in.channels;
  store_block_sums(share, dweight, sums);
  store_block_sums(share, dbias, sums + in.channels);
}

/// Calls `run(share)` with the smallest team that holds a row.
template <class Run>
void with_row_share(int channels, const Run& run) {
  const auto run_with = [&]<int kLanes, int kHeld> {
    RowShare<kLanes, kHeld> share{.team = 1, .packs = channels / kLanes};
    while (share.team * kHeld < share.packs) share.team *= 2;
    run(share);
  };

  if (channels % 4 != 0) return run_with.template operator()<1, 8>();
  if (channels > 4 * 4 * kWarp) return run_with.template operator()<4, 8>();
  run_with.template operator()<4, 4>();
}

}  // namespace

void layer_norm_forward(const LayerNormRows& in, const LayerNormForward& arguments, void* stream) {
  with_row_share(in.channels, [&]<int kLanes, int kHeld>(RowShare<kLanes, kHeld> share) {
    launch<normalise_row<kLanes, kHeld>>(blocks_for(in.rows * share.team), kThreads, stream, share, in, arguments);
  });
}

void layer_norm_backward(const LayerNormRows& in, const LayerNormBackward& arguments, void* stream) {
  with_row_share(in.channels, [&]<int kLanes, int kHeld>(RowShare<kLanes, kHeld> share) {
    launch<row_gradient<kLanes, kHeld>>(dim3(arguments.parts), kThreads, stream, share, in, arguments);
  });
}

}  // namespace lockstep::kernels
