// A thread keeps 16 bytes of channels, and strides down one image's rows. Neighbouring threads take the next channels
// and then the next row, so a warp reads one stretch of memory. Each writes its own sums, so their order is fixed.
#include "kernels/kernels.h"
#include "kernels/launch.cuh"

namespace lockstep::kernels {
namespace {

constexpr int kColumnThreads = 256;

template <class T, int kLanes>
struct alignas(sizeof(T) * kLanes) Channels {
  T lane[kLanes];
};

template <ColumnStep kStep, bool kElements, bool kSums, class T, int kLanes>
__global__ void down_columns(ColumnPass<float> pass) {
  using Loaded = Channels<T, kLanes>;
  const int packs = pass.channels / kLanes;
  const int64_t stride = int64_t{pass.slots} * packs, thread = int64_t{blockIdx.x} * kColumnThreads + threadIdx.x;
  const int64_t image = thread / stride, channel = thread % packs * kLanes;
  if (image >= pass.images) return;
  float p[kLanes] = {}, q[kLanes] = {}, first[kLanes] = {}, second[kLanes] = {};
  for (int k = 0; k < kLanes; ++k) {
    if (pass.p != nullptr) p[k] = pass.p[image * pass.channels + channel + k];
    if (pass.q != nullptr) q[k] = pass.q[image * pass.channels + channel + k];
  }
  const int64_t start = image * pass.rows * packs, end = start + pass.rows * packs;
#pragma unroll 2
  for (int64_t i = start + thread % stride; i < end; i += stride) {
    const Loaded a = static_cast<const Loaded*>(pass.a)[i];
    const Loaded b = pass.b != nullptr ? static_cast<const Loaded*>(pass.b)[i] : Loaded{};
    Loaded out;
    for (int k = 0; k < kLanes; ++k) {
      const ColumnTerms<float> terms = column_terms<kStep, true, float>(a.lane[k], b.lane[k], p[k], q[k]);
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
  const dim3 grid((pass.images * pass.slots * (pass.channels / kLanes) + kColumnThreads - 1) / kColumnThreads);
  with_step(step, [&]<ColumnStep kStep>() {
    launch(down_columns<kStep, writes_elements(kStep), writes_sums(kStep), T, kLanes>, grid, kColumnThreads, stream,
           pass);
  });
}

template <class T>
void start_columns_of(ColumnStep step, const ColumnPass<float>& pass, void* stream) {
  constexpr int kWidest = 16 / sizeof(T);
  if (pass.channels % kWidest == 0) return start_columns<T, kWidest>(step, pass, stream);
  start_columns<T, 1>(step, pass, stream);
}

}  // namespace

void pass_columns(ColumnStep step, Element element, const ColumnPass<float>& pass, void* stream) {
  if (element == Element::kBFloat16) return start_columns_of<__nv_bfloat16>(step, pass, stream);
  if (element == Element::kFloat16) return start_columns_of<__half>(step, pass, stream);
  start_columns_of<float>(step, pass, stream);
}

}  // namespace lockstep::kernels
