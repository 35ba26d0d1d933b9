#include "program/repeatable.h"

#include <torch/library.h>

#include "core/tensor_map.h"

namespace lockstep {
namespace {

bool must_repeat() { return at::globalContext().deterministicAlgorithms(); }

/// Applies a layer's resizing along its `axis`, 0 or 1, to the rows of a [1, 1, H, W] map, which get this `length`.
using ResizeRows = std::function<Tensor(const Tensor& map, int64_t length, int axis)>;

/// Computes the gradient of a layer that is linear along each axis, and so has the form y = A x B^T. That gradient is
/// A^T dy B. The two matrices are found by applying the layer to identity matrices.
Tensor separable_gradient(const Tensor& dy, at::IntArrayRef input_sizes, const ResizeRows& resize) {
  const c10::impl::ExcludeDispatchKeyGuard full_precision(c10::autocast_dispatch_keyset);
  const Tensor wide = dy.to(at::promote_types(dy.scalar_type(), at::kFloat));

  const auto matrix_of = [&](int axis) {
    const int64_t side = input_sizes[input_sizes.size() - 2 + axis];
    return resize(at::eye(side, wide.options()).view({1, 1, side, side}), dy.size(axis - 2), axis).view({-1, side});
  };

  return matrix_of(0).t().matmul(wide.matmul(matrix_of(1))).type_as(dy);
}

Tensor average_pool_gradient(const Tensor& dy, const Tensor& x) {
  const at::AutoDispatchBelowAutograd as_a_kernel;
  if (!must_repeat()) return at::_adaptive_avg_pool2d_backward(dy, x);
  return separable_gradient(dy, x.sizes(), [](const Tensor& map, int64_t length, int) {
    return at::_adaptive_avg_pool2d(map, {length, map.size(3)});
  });
}

Tensor max_pool_gradient(const Tensor& dy, const Tensor& x, const Tensor& places) {
  const at::AutoDispatchBelowAutograd as_a_kernel;
  if (!must_repeat()) return at::adaptive_max_pool2d_backward(dy, x, places);

  // In deterministic mode, scatter_add_ has an implementation that repeats.
  return dy.new_zeros(x.sizes()).flatten(-2).scatter_add_(-1, places.flatten(-2), dy.flatten(-2)).view(x.sizes());
}

/// `Forward` and `Backward` are the two operators of one kind of interpolation, such as the bilinear one.
template <class Forward, class Backward>
Tensor resize_gradient(const Tensor& dy, c10::SymIntArrayRef output_sizes, c10::SymIntArrayRef input_sizes,
                       bool align_corners, std::optional<double> row_scale, std::optional<double> column_scale) {
  const at::AutoDispatchBelowAutograd as_a_kernel;
  if (!must_repeat()) return Backward::call(dy, output_sizes, input_sizes, align_corners, row_scale, column_scale);

  return separable_gradient(dy, C10_AS_INTARRAYREF_SLOW(input_sizes), [&](const Tensor& map, int64_t length, int axis) {
    // ATen copies a map that keeps its size, whatever the scale. If the layer changes only its other axis, that
    // shortcut would be wrong here. So this asks for more rows than it needs, and drops the rest.
    const std::optional<double> scale = axis == 0 ? row_scale : column_scale;
    const bool must_avoid_copy = scale && !align_corners && output_sizes != input_sizes.slice(2);
    const int64_t rows = must_avoid_copy ? length + map.size(2) : length;
    return Forward::call(map, {rows, map.size(3)}, align_corners, scale, std::nullopt)
        .narrow(/*dim=*/2, /*start=*/0, length);
  });
}

torch::Library register_gradients() {
  namespace ops = at::_ops;
  torch::Library library(torch::Library::IMPL, "aten", c10::DispatchKey::AutogradCUDA, __FILE__, __LINE__);
  library.impl("_adaptive_avg_pool2d_backward", average_pool_gradient);
  library.impl("adaptive_max_pool2d_backward", max_pool_gradient);
  library.impl("upsample_bilinear2d_backward",
               resize_gradient<ops::upsample_bilinear2d, ops::upsample_bilinear2d_backward>);
  library.impl("upsample_bicubic2d_backward",
               resize_gradient<ops::upsample_bicubic2d, ops::upsample_bicubic2d_backward>);
  return library;
}

}  // namespace

void use_repeatable_gradients() { static const torch::Library kRegistered = register_gradients(); }

}  // namespace lockstep
