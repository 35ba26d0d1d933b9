// A thread keeps 16 bytes of channels, and strides down one image's rows. Neighbouring threads take the next channels
// and then the next row, so a warp reads one stretch of memory. Each writes its own sums, so their order is fixed.
#include "kernels/packs.cuh"

namespace lockstep::kernels {
namespace {

template <ColumnStep kStep, bool kElements, bool kSums, class T, int kLanes>
__global__ void down_columns(ColumnPass<float> pass) {
  using Loaded = Pack<T, kLanes>;
  const int packs = pass.channels / kLanes;
  const int64_t stride = int64_t{pass.slots} * packs, thread = thread_number();
  const int64_t image = thread / stride, channel = thread % packs * kLanes;
  if (image >= pass.images) return;
  float first[kLanes] = {}, second[kLanes] = {};
  ColumnNumbers<float> columns[kLanes];
  for (int k = 0; k < kLanes; ++k) {
    const auto own = [&](const float* all) { return all != nullptr ? all[image * pass.channels + channel + k] : 0; };
    const ColumnNumbers<const float*>& all = pass.numbers;
    columns[k] = {own(all.p), own(all.q), own(all.r), own(all.s), own(all.t)};
  }
  const int64_t start = image * pass.rows * packs, end = start + pass.rows * packs;
#pragma unroll 2
  for (int64_t i = start + thread % stride; i < end; i += stride) {
    const Loaded a = static_cast<const Loaded*>(pass.a)[i];
    const Loaded b = pass.b != nullptr ? static_cast<const Loaded*>(pass.b)[i] : Loaded{};
    Loaded out;
    for (int k = 0; k < kLanes; ++k) {
      const ColumnTerms<float> terms = column_terms<kStep, float>(a.lane[k], b.lane[k], columns[k], pass.floor);
      out.lane[k] = terms.out;
      first[k] += terms.first_sum;
      second[k] += terms.second_sum;
    }
    if (kElements) static_cast<Loaded*>(pass.out)[i] = out;
  }
  for (int k = 0; kSums && k < kLanes; ++k) {
    float* sums = pass.sums + thread / packs * 2 * pass.channels + channel + k;
    sums[0] = first[k];
    sums[pass.channels] = second[k];
  }
}

template <class T, int kLanes>
void start_columns(ColumnStep step, const ColumnPass<float>& pass, void* stream) {
  const dim3 grid = blocks_for(pass.images * pass.slots * (pass.channels / kLanes));
  with_step(step, [&]<ColumnStep kStep> {
    launch(down_columns<kStep, writes_elements(kStep), writes_sums(kStep), T, kLanes>, grid, kThreads, stream, pass);
  });
}

}  // namespace

void pass_columns(ColumnStep step, Element element, const ColumnPass<float>& pass, void* stream) {
  with_packs(element, pass.channels, [&]<class T, int kLanes> { start_columns<T, kLanes>(step, pass, stream); });
}

}  // namespace lockstep::kernels
