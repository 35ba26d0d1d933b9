#include "kernels/centroids.h"

namespace lockstep {

Tensor sums_of_places(const Tensor& ids, int64_t most_ids, Backend backend) {
  Tensor sums = ids.new_zeros({ids.size(0), 3, most_ids + 1});
  if (backend == Backend::kKernel && ids.numel() > 0) {
    const Tensor dense = ids.contiguous();
    kernels::sum_places({.ids = dense.const_data_ptr<int64_t>(),
                         .images = ids.size(0),
                         .sides = {static_cast<int>(ids.size(1)), static_cast<int>(ids.size(2))},
                         .slots = most_ids + 1,
                         .sums = sums.data_ptr<int64_t>()},
                        stream_of(ids));
    return sums;
  }

  // `places` is [N, 3, H * W], with each pixel's row, its column and a 1.
  const Tensor rows = at::arange(ids.size(1), ids.options()).unsqueeze(1);
  const Tensor columns = at::arange(ids.size(2), ids.options());
  const Tensor places =
      at::stack(at::broadcast_tensors({rows, columns, ids.new_ones({})})).flatten(1).expand({ids.size(0), -1, -1});

  sums.scatter_add_(2, ids.flatten(1).unsqueeze(1).expand_as(places), places);
  sums.select(2, 0).zero_();
  return sums;
}

}  // namespace lockstep
