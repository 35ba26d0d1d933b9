// A thread takes one pair of an input and an output channel. Along each axis, tap t of the three counts towards the
// taps 2 - t and 3 - t of the four.
#include "kernels/packs.cuh"

namespace lockstep::kernels {
namespace {

template <bool kBackward>
__global__ void convert_taps(UpsampledWeights w) {
  const int64_t in = thread_number() / w.outs, out = thread_number() % w.outs;
  if (in >= w.ins) return;
  const auto place_of = [&](int tap) { return (in * 16 + tap) * w.outs + out; };

  float wide[16] = {};
  for (int tap = 0; kBackward && tap < 16; ++tap) wide[tap] = load_one(w.wide, place_of(tap));
  for (int tap = 0; tap < 9; ++tap) {
    float& narrow =
        w.narrow[out * w.out_stride + in * w.in_stride + tap / 3 * w.row_stride + tap % 3 * w.column_stride];
    const int corner = (2 - tap / 3) * 4 + 2 - tap % 3;
    if (kBackward) narrow = wide[corner] + wide[corner + 1] + wide[corner + 4] + wide[corner + 5];
    for (int i = 0; !kBackward && i < 4; ++i) wide[corner + i / 2 * 4 + i % 2] += narrow;
  }
  for (int tap = 0; !kBackward && tap < 16; ++tap) store_one(w.wide, place_of(tap), wide[tap]);
}

}  // namespace

void upsample_weights(const UpsampledWeights& weights, bool backward, void* stream) {
  const dim3 grid = blocks_for(int64_t{weights.ins} * weights.outs);
  if (backward) {
    launch<convert_taps<true>>(grid, kThreads, stream, weights);
  } else {
    launch<convert_taps<false>>(grid, kThreads, stream, weights);
  }
}

}  // namespace lockstep::kernels
