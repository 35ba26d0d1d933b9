// The CUDA kernel of `upsampled_weights`. One thread takes one pair of an input and an output channel. Along each axis,
// tap t of the 3 x 3 filter is added to the taps 2 - t and 3 - t of the 4 x 4 filter.
#include "kernels/packs.cuh"

namespace lockstep::kernels {
namespace {

template <bool kBackward>
__global__ void convert_taps(UpsampledWeights w) {
  const int64_t in = thread_number() / w.outs;
  const int64_t out = thread_number() % w.outs;
  if (in >= w.ins) return;
  const auto wide_index = [&](int tap) { return (in * 16 + tap) * w.outs + out; };

  float wide[16] = {};
  for (int tap = 0; kBackward && tap < 16; ++tap) wide[tap] = load_one(w.wide, wide_index(tap));

  for (int tap = 0; tap < 9; ++tap) {
    float& narrow =
        w.narrow[out * w.out_stride + in * w.in_stride + tap / 3 * w.row_stride + tap % 3 * w.column_stride];
    const int corner = (2 - tap / 3) * 4 + 2 - tap % 3;
    if (kBackward) narrow = wide[corner] + wide[corner + 1] + wide[corner + 4] + wide[corner + 5];
    for (int i = 0; !kBackward && i < 4; ++i) wide[corner + i / 2 * 4 + i % 2] += narrow;
  }

  for (int tap = 0; !kBackward && tap < 16; ++tap) store_one(w.wide, wide_index(tap), wide[tap]);
}

}  // namespace

void upsample_weights(const UpsampledWeights& weights, bool backward, void* stream) {
  const dim3 grid = blocks_for(int64_t{weights.ins} * weights.outs);
  if (backward) {
    launch<convert_taps</*kBackward=*/true>>(grid, kThreads, stream, weights);
  } else {
    launch<convert_taps</*kBackward=*/false>>(grid, kThreads, stream, weights);
  }
}

}  // namespace lockstep::kernels
