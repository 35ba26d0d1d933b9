#include "kernels/run_columns.h"

#include <ATen/Dispatch.h>
#include <ATen/Parallel.h>

#include "device/cuda.h"

namespace lockstep {
namespace {

using kernels::ColumnPass;
using kernels::ColumnStep;

/// One slot of one image. Slots are stretches of rows here, and do not depend on the thread count. A row of `zeros`
/// stands in for whatever is absent.
template <ColumnStep kStep, class T>
void loop_down_slot(const ColumnPass<T>& pass, int64_t slot, const T* zeros) {
  const int64_t channels = pass.channels;
  const auto row_of = [&](const void* rows, int64_t row) {
    return rows != nullptr ? static_cast<const T*>(rows) + row * channels : zeros;
  };
  const auto own = [&](const T* numbers) { return row_of(numbers, slot / pass.slots); };
  const T *p = own(pass.numbers.p), *q = own(pass.numbers.q), *r = own(pass.numbers.r), *s = own(pass.numbers.s),
          *t = own(pass.numbers.t);
  const T floor = pass.floor;
  const auto sums = writes_sums(kStep) ? std::span(pass.sums + slot * 2 * channels, 2 * channels) : std::span<T>();
  std::ranges::fill(sums, 0);
  for (int64_t row = slot * pass.rows / pass.slots; row < (slot + 1) * pass.rows / pass.slots; ++row) {
    const T *a = row_of(pass.a, row), *b = row_of(pass.b, row);
    const std::span out(static_cast<T*>(pass.out), writes_elements(kStep) ? (row + 1) * channels : 0);
#pragma omp simd
    for (int64_t c = 0; c < channels; ++c) {
      const auto [element, one, two] =
          kernels::column_terms<kStep, false>(a[c], b[c], {p[c], q[c], r[c], s[c], t[c]}, floor);
      if constexpr (writes_elements(kStep)) out[row * channels + c] = element;
      if constexpr (writes_sums(kStep)) {
        sums[c] += one;
        sums[channels + c] += two;
      }
    }
  }
}

template <ColumnStep kStep, class T>
void loop_down_columns(const ColumnPass<T>& pass) {
  const std::vector<T> zeros(pass.channels);
  at::parallel_for(0, pass.images * pass.slots, 1, [&](int64_t first, int64_t last) {
    for (int64_t slot = first; slot < last; ++slot) loop_down_slot<kStep>(pass, slot, zeros.data());
  });
}

}  // namespace

Backend column_backend_for(const Tensor& x) {
  return x.is_cpu() && x.element_size() >= 4 ? Backend::kLoop : kernel_or_twin(x);
}

ColumnResult run_columns(ColumnStep step, Backend backend, ColumnInputs inputs) {
  constexpr int64_t kRowsOfALoop = 128, kLeastRowsAThread = 16, kElementsInFlight = 1 << 21;
  const Tensor a = packed(inputs.a), b = packed(inputs.b);
  const int64_t images = a.size(0), rows = a.size(1) * a.size(2), channels = a.size(3);
  const auto real = a.options().dtype(a.scalar_type() == at::kDouble ? at::kDouble : at::kFloat);
  const int64_t slots = std::max<int64_t>(
      1, backend == Backend::kLoop ? rows / kRowsOfALoop
                                   : std::min(rows / kLeastRowsAThread, kElementsInFlight / (images * channels)));
  const Tensor out = writes_elements(step) ? at::empty_like(a) : Tensor();
  const Tensor sums = writes_sums(step) ? at::empty({images, slots, 2, channels}, real) : Tensor();
  const auto pass_of = [&]<class Real>(Real floor) {
    const auto spread = [&](Tensor& numbers) {
      if (numbers.defined()) numbers = numbers.to(real).expand({images, channels}).contiguous();
      return pointer_or_null<Real>(numbers);
    };
    auto& [p, q, r, s, t] = inputs.numbers;
    return ColumnPass<Real>{images,
                            rows,
                            static_cast<int>(channels),
                            static_cast<int>(slots),
                            a.data_ptr(),
                            pointer_or_null(b),
                            {spread(p), spread(q), spread(r), spread(s), spread(t)},
                            floor,
                            pointer_or_null(out),
                            pointer_or_null<Real>(sums)};
  };
  if (backend == Backend::kKernel) {
    kernels::pass_columns(step, element_of(a), pass_of(static_cast<float>(inputs.floor)),
                          cuda::current_stream(a.device()));
  } else {
    AT_DISPATCH_FLOATING_TYPES(a.scalar_type(), "run_columns", [&] {
      const auto pass = pass_of(static_cast<scalar_t>(inputs.floor));
      kernels::with_step(step, [&]<ColumnStep kStep>() { loop_down_columns<kStep>(pass); });
    });
  }
  if (!sums.defined()) return {out};
  const Tensor totals = sums.sum(1);
  return {out, totals.select(1, 0), totals.select(1, 1)};
}

}  // namespace lockstep
