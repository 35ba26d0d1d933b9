#include "kernels/run_columns.h"

#include "device/cuda.h"

namespace lockstep {

Backend column_backend_for(const Tensor& x) { return has_mixed_cpu_kernel(x) ? Backend::kLoop : kernel_or_twin(x); }

ColumnResult run_columns(kernels::ColumnStep step, Backend backend, ColumnInputs inputs) {
  constexpr int64_t kRowsOfALoop = 128, kLeastRowsAThread = 16, kElementsInFlight = 1 << 21;
  const Tensor a = packed(inputs.a), b = packed(inputs.b);
  const int64_t images = a.size(0), rows = a.size(1) * a.size(2), channels = a.size(3);
  const auto floats = a.options().dtype(at::kFloat);
  const int64_t slots = std::max<int64_t>(
      1, backend == Backend::kLoop ? rows / kRowsOfALoop
                                   : std::min(rows / kLeastRowsAThread, kElementsInFlight / (images * channels)));
  const Tensor out = writes_elements(step) ? at::empty_like(a) : Tensor();
  const Tensor sums = writes_sums(step) ? at::empty({images, slots, 2, channels}, floats) : Tensor();

  const auto spread = [&](Tensor& numbers) {
    if (numbers.defined()) numbers = numbers.to(floats).expand({images, channels}).contiguous();
    return pointer_or_null<float>(numbers);
  };
  auto& [p, q, r, s, t] = inputs.numbers;
  const kernels::ColumnPass<float> pass{.images = images,
                                        .rows = rows,
                                        .channels = static_cast<int>(channels),
                                        .slots = static_cast<int>(slots),
                                        .a = a.data_ptr(),
                                        .b = pointer_or_null(b),
                                        .numbers = {spread(p), spread(q), spread(r), spread(s), spread(t)},
                                        .floor = static_cast<float>(inputs.floor),
                                        .out = pointer_or_null(out),
                                        .sums = pointer_or_null<float>(sums)};
  if (backend == Backend::kKernel) {
    kernels::pass_columns(step, element_of(a), pass, cuda::current_stream(a.device()));
  } else {
    RECORD_FUNCTION("lockstep::columns", {a});
    cpu::table().pass_columns(step, element_of(a), pass);
  }

  if (!sums.defined()) return {out};
  const Tensor totals = backend == Backend::kKernel ? sums.sum(1) : sums.select(1, 0);
  return {out, totals.select(1, 0), totals.select(1, 1)};
}

}  // namespace lockstep
