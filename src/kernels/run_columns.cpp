#include "kernels/run_columns.h"

namespace lockstep {

ColumnResult run_columns(kernels::ColumnStep step, ColumnInputs inputs) {
  constexpr int64_t kRowsOfALoop = 128;
  const Tensor a = packed(inputs.a), b = packed(inputs.b);
  const int64_t images = a.size(0), rows = a.size(1) * a.size(2), channels = a.size(3);
  const auto floats = a.options().dtype(at::kFloat);
  const int64_t slots = std::max<int64_t>(1, rows / kRowsOfALoop);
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
  RECORD_FUNCTION("lockstep::columns", {a});
  cpu::table().pass_columns(step, element_of(a), pass);

  if (!sums.defined()) return {out};
  const Tensor totals = sums.select(1, 0);
  return {out, totals.select(1, 0), totals.select(1, 1)};
}

}  // namespace lockstep
