// The CUDA kernels of `depthwise_conv`. A thread takes a strip of pixels along one row, and four channels of each, so
// that what it loads serves several pixels and several taps.
#include <algorithm>

#include "kernels/packs.cuh"

namespace lockstep::kernels {
namespace {

constexpr int kStripLanes = Depthwise::kLanes;
constexpr int kStripLength = 8;
constexpr int kMostTilePacks = 16;

using StripPack = Pack<float, kStripLanes>;

/// Divides a map into strips, and its channels into tiles of `width` packs. A block keeps to one tile. Strips are
/// numbered down the rows first, so that the threads of a block find each other's rows in the cache.
struct Strips {
  MapSides sides;
  int packs, tiles, width, across;
  int64_t count;

  Strips(const Depthwise& conv, MapSides sides)
      : sides(sides),
        packs(conv.channels / kStripLanes),
        tiles(divided_up(packs, kMostTilePacks)),
        width(divided_up(packs, tiles)),
        across(divided_up(sides.width, kStripLength)),
        count(conv.images * across * sides.height) {}

  struct Place {
    int image, y, x;
  };

  __device__ Place place(unsigned strip) const {
    const unsigned column = strip / sides.height;
    const unsigned image = column / across;
    return {static_cast<int>(image), static_cast<int>(strip - column * sides.height),
            static_cast<int>(column - image * across) * kStripLength};
  }

  __device__ int first_pack() const { return blockIdx.x % tiles * width; }
  __device__ int pack() const { return first_pack() + threadIdx.x % width; }
  __device__ int part() const { return blockIdx.x / tiles; }

  /// The channels of this block's tile.
  __device__ int columns() const { return kStripLanes * (packs - first_pack() < width ? packs - first_pack() : width); }

  /// The number of this thread's pack in a pixel of a map with these sides.
  __device__ unsigned index(MapSides of, int image, int y, int x) const {
    return ((image * of.height + y) * of.width + x) * packs + pack();
  }

  /// Loads this thread's pack of `kCount` pixels from `x` on. Those outside the row are zeros.
  template <class T, int kCount>
  __device__ void load(const void* map, MapSides of, int image, int y, int x,
                       Loaded<T, kStripLanes> (&out)[kCount]) const {
    const unsigned first = index(of, image, y, x);
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      out[i] = {};
      if (static_cast<unsigned>(x + i) < static_cast<unsigned>(of.width)) out[i].read(map, first + i * packs);
    }
  }
};

/// Which pixels a strip of results reads, and through which taps. `kBack` means that the results are the gradient of
/// the input, and are made from that of the output.
template <int kSide, int kStride, bool kBack>
struct Reach {
  static constexpr int kPadding = kSide / 2;
  static constexpr int kBefore = kBack ? kPadding / kStride : kPadding;
  static constexpr int kCount =
      kBack ? kBefore + (kStripLength - 1 + kPadding) / kStride + 1 : (kStripLength - 1) * kStride + kSide;

  __device__ static int first_column(int x) { return (kBack ? x / kStride : x * kStride) - kBefore; }

  /// The row that the results' row `y` reads through row `tap` of the weights. It is negative if there is none.
  __device__ static int row(int y, int tap) {
    if (!kBack) return y * kStride + tap - kPadding;
    const int stretched = y + kPadding - tap;
    return stretched % kStride == 0 ? stretched / kStride : -1;
  }

  /// The column of the weights that joins the `read`-th pixel to the strip's `result`-th one. It may not exist.
  __device__ static constexpr int tap(int read, int result) {
    return kBack ? result + kPadding - (read - kBefore) * kStride : read - result * kStride;
  }

  /// Calls `visit(read, result, tap, lane)` for each product of one row.
  template <class Visit>
  __device__ static void each_product(const Visit& visit) {
#pragma unroll
    for (int read = 0; read < kCount; ++read) {
#pragma unroll
      for (int result = 0; result < kStripLength; ++result) {
        if (tap(read, result) < 0 || tap(read, result) >= kSide) continue;
        for (int k = 0; k < kStripLanes; ++k) visit(read, result, tap(read, result), k);
      }
    }
  }
};

/// Writes the output, or with `kBack` the gradient of the input. Each block takes `rounds` strips for each thread.
template <class T, int kSide, int kStride, bool kBack>
__global__ void __launch_bounds__(kThreads, 2)
    convolve_strips(Strips strips, int rounds, MapSides source, DepthwisePass pass) {
  using Reads = Reach<kSide, kStride, kBack>;
  constexpr int kTaps = kSide * kSide;

  // The weights are stored channel by channel. Here a pack's channels must lie side by side.
  __shared__ StripPack weights[kTaps][kMostTilePacks + 1];
  const T* tile_weights = static_cast<const T*>(pass.weight) + int64_t{strips.first_pack()} * kStripLanes * kTaps;
  for (int i = threadIdx.x; i < strips.columns() * kTaps; i += kThreads) {
    weights[i % kTaps][i / kTaps / kStripLanes].lane[i / kTaps % kStripLanes] = tile_weights[i];
  }
  __syncthreads();

  const int at_once = kThreads / strips.width;
  const int member = threadIdx.x / strips.width;
  if (member >= at_once || strips.pack() >= strips.packs) return;

  StripPack bias = {};
  for (int k = 0; k < kStripLanes && pass.bias != nullptr; ++k) {
    bias.lane[k] = static_cast<const T*>(pass.bias)[strips.pack() * kStripLanes + k];
  }

  for (int round = 0; round < rounds; ++round) {
    const int strip = (strips.part() * rounds + round) * at_once + member;
    if (strip >= strips.count) return;
    const auto [image, y, x] = strips.place(strip);

    StripPack sums[kStripLength];
    for (StripPack& sum : sums) sum = bias;
#pragma unroll 1
    for (int tap_row = 0; tap_row < kSide; ++tap_row) {
      const int row = Reads::row(y, tap_row);
      if (row < 0 || row >= source.height) continue;

      Loaded<T, kStripLanes> pixels[Reads::kCount];
      strips.load(pass.source, source, image, row, Reads::first_column(x), pixels);
      StripPack taps[kSide];
      for (int tap = 0; tap < kSide; ++tap) taps[tap] = weights[tap_row * kSide + tap][threadIdx.x % strips.width];
      Reads::each_product(
          [&](int read, int result, int tap, int k) { sums[result].lane[k] += pixels[read][k] * taps[tap].lane[k]; });
    }

    auto* out = static_cast<Pack<T, kStripLanes>*>(pass.result);
    const unsigned first = strips.index(strips.sides, image, y, x);
#pragma unroll
    for (int i = 0; i < kStripLength; ++i) {
      if (x + i < strips.sides.width) out[first + i * strips.packs] = converted<T>(sums[i]);
    }
  }
}

/// Writes this block's part of the gradients of the weights and the bias. A team has one thread for each pack of the
/// tile and each row of the weights, and the block's teams take the strips of its part in turn.
template <class T, int kSide, int kStride>
__global__ void __launch_bounds__(kThreads, 2) sum_tap_gradients(Strips strips, MapSides source, DepthwiseSums job) {
  using Reads = Reach<kSide, kStride, /*kBack=*/false>;
  constexpr int kTaps = kSide * kSide;
  const int team_size = strips.width * kSide;
  const int teams = kThreads / team_size;
  const int team = threadIdx.x / team_size;
  const int tap_row = threadIdx.x / strips.width % kSide;

  // The last of the sums is the bias's. It is whole in the middle row of the weights, which never meets the padding.
  StripPack sums[kSide + 1] = {};
  const int end = team < teams && strips.pack() < strips.packs ? strips.count * (strips.part() + 1) / job.parts : 0;
  for (int strip = strips.count * strips.part() / job.parts + team; strip < end; strip += teams) {
    const auto [image, y, x] = strips.place(strip);
    const int row = Reads::row(y, tap_row);
    if (row < 0 || row >= source.height) continue;

    Loaded<T, kStripLanes> pixels[Reads::kCount], dy[kStripLength];
    strips.load(job.x, source, image, row, Reads::first_column(x), pixels);
    strips.load(job.dy, strips.sides, image, y, x, dy);
    Reads::each_product(
        [&](int read, int result, int tap, int k) { sums[tap].lane[k] += pixels[read][k] * dy[result][k]; });
    for (const auto& pixel : dy) {
      for (int k = 0; k < kStripLanes; ++k) sums[kSide].lane[k] += pixel[k];
    }
  }

  __shared__ StripPack of_threads[kSide + 1][kThreads];
  for (int tap = 0; tap <= kSide; ++tap) of_threads[tap][threadIdx.x] = sums[tap];
  __syncthreads();

  const auto total = [&](int column, int row, int tap) {
    float sum = 0;
    for (int each = 0; each < teams; ++each) {
      sum += of_threads[tap][each * team_size + row * strips.width + column / kStripLanes].lane[column % kStripLanes];
    }
    return sum;
  };
  const int64_t channels = int64_t{strips.packs} * kStripLanes;
  const int first_channel = strips.first_pack() * kStripLanes;
  float* out = job.part_sums + strips.part() * channels * (kTaps + 1);
  for (int i = threadIdx.x; i < strips.columns() * kTaps; i += kThreads) {
    out[first_channel * kTaps + i] = total(i / kTaps, i % kTaps / kSide, i % kSide);
  }
  for (int i = threadIdx.x; i < strips.columns(); i += kThreads) {
    out[channels * kTaps + first_channel + i] = total(i, Reads::kPadding, kSide);
  }
}

/// Calls `run.template operator()<T, kSide, kStride>()`, for the forms that `Depthwise::has_kernel` allows.
template <class Run>
void with_depthwise_form(const Depthwise& conv, const Run& run) {
  with_type(conv.element, [&]<class T> {
    if (conv.side == 3 && conv.stride == 1) return run.template operator()<T, 3, 1>();
    if (conv.side == 3) return run.template operator()<T, 3, 2>();
    if (conv.side == 5 && conv.stride == 1) return run.template operator()<T, 5, 1>();
    if (conv.side == 5) return run.template operator()<T, 5, 2>();
    run.template operator()<T, 7, 1>();
  });
}

template <bool kBack>
void start_strips(const Depthwise& conv, const DepthwisePass& pass, void* stream) {
  // A block takes several rounds where there are plenty of blocks, so that it rearranges the weights less often.
  constexpr int64_t kEnoughBlocks = 2112;
  constexpr int64_t kMostRounds = 4;
  const Strips strips(conv, kBack ? conv.in : conv.out);
  const auto blocks = divided_up<int64_t>(strips.count, kThreads / strips.width);
  const int64_t rounds = std::clamp<int64_t>(blocks * strips.tiles / kEnoughBlocks, 1, kMostRounds);

  with_depthwise_form(conv, [&]<class T, int kSide, int kStride> {
    launch<convolve_strips<T, kSide, kStride, kBack>>(dim3(divided_up(blocks, rounds) * strips.tiles), kThreads, stream,
                                                      strips, static_cast<int>(rounds), kBack ? conv.out : conv.in,
                                                      pass);
  });
}

}  // namespace

void depthwise_forward(const Depthwise& conv, const DepthwisePass& pass, void* stream) {
  start_strips</*kBack=*/false>(conv, pass, stream);
}

void depthwise_input_gradient(const Depthwise& conv, const DepthwisePass& pass, void* stream) {
  start_strips</*kBack=*/true>(conv, pass, stream);
}

int depthwise_parts(const Depthwise& conv) {
  constexpr int64_t kMostBlocks = 528;
  constexpr int64_t kLeastStrips = 16;
  const Strips strips(conv, conv.out);
  return static_cast<int>(std::max<int64_t>(1, std::min(kMostBlocks / strips.tiles, strips.count / kLeastStrips)));
}

void depthwise_weight_gradient(const Depthwise& conv, const DepthwiseSums& job, void* stream) {
  const Strips strips(conv, conv.out);
  with_depthwise_form(conv, [&]<class T, int kSide, int kStride> {
    launch<sum_tap_gradients<T, kSide, kStride>>(dim3(job.parts * strips.tiles), kThreads, stream, strips, conv.in,
                                                 job);
  });
}

}  // namespace lockstep::kernels
