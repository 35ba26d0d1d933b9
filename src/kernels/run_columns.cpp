#include "kernels/run_columns.h"

namespace lockstep {

ColumnResult run_columns(kernels::ColumnStep step, ColumnInputs inputs) {
  constexpr int64_t kRowsPerSlot = 128;
  const Tensor a = packed(inputs.a);
  const Tensor b = packed(inputs.b);
  const int64_t images = a.size(0);
  const int64_t rows = a.size(1) * a.size(2);
  const int64_t channels = a.size(3);

  const auto floats = a.options().dtype(at::kFloat);
  const int64_t slots = std::max<int64_t>(1, rows / kRowsPerSlot);
  const Tensor out = writes_elements(step) ? at::empty_like(a) : Tensor();
  const Tensor sums = writes_sums(step) ? at::empty({images, slots, 2, channels}, floats) : Tensor();

  // The kernel takes each of the numbers as contiguous floats [images, channels].
  const auto expand_to_images = [&](Tensor& numbers) {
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
                                        .numbers = {expand_to_images(p), expand_to_images(q), expand_to_images(r),
                                                    expand_to_images(s), expand_to_images(t)},
                                        .floor = static_cast<float>(inputs.floor),
                                        .out = pointer_or_null(out),
                                        .sums = pointer_or_null<float>(sums)};

  RECORD_FUNCTION("lockstep::columns", {a});
  cpu::table().pass_columns(step, element_of(a), pass);

  if (!sums.defined()) return {out};

  // The kernel has added each image's slots into the first one.
  const Tensor totals = sums.select(1, 0);
  return {out, totals.select(1, 0), totals.select(1, 1)};
}

}  // namespace lockstep
