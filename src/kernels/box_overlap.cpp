#include "kernels/box_overlap.h"

#include <torch/csrc/autograd/custom_function.h>

namespace lockstep {
namespace {

Tensor plain_iou(const Tensor& a, const Tensor& b) {
  const auto area = [](const Tensor& sides) {
    const std::vector<Tensor> each = sides.unbind(-1);
    return each[0] * each[1];
  };

  // Each box splits into its centre and its size, from which the corners follow.
  const std::vector<Tensor> p = a.chunk(2, -1);
  const std::vector<Tensor> q = b.chunk(2, -1);
  const Tensor p_low = p[0].sub(p[1], /*alpha=*/0.5);
  const Tensor p_high = p[0].add(p[1], /*alpha=*/0.5);
  const Tensor q_low = q[0].sub(q[1], /*alpha=*/0.5);
  const Tensor q_high = q[0].add(q[1], /*alpha=*/0.5);

  const Tensor intersection = area((at::minimum(p_high, q_high) - at::maximum(p_low, q_low)).clamp_min(0));
  const Tensor union_area = area(p[1]) + area(q[1]) - intersection;
  const Tensor hull = area(at::maximum(p_high, q_high) - at::minimum(p_low, q_low));
  return intersection / union_area + union_area / hull - 1;
}

/// The kernel computes the derivatives along with the values, so the backward pass is a single product.
struct FusedIou : torch::autograd::Function<FusedIou> {
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& a, const Tensor& b) {
    Tensor overlaps = a.new_empty(a.select(-1, 0).sizes());
    const Tensor derivatives = at::empty_like(a);
    kernels::box_overlaps(a.const_data_ptr<float>(), b.const_data_ptr<float>(), overlaps.numel(),
                          overlaps.data_ptr<float>(), derivatives.data_ptr<float>(), stream_of(a));

    context->save_for_backward({derivatives});
    return overlaps;
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& gradients) {
    return {gradients[0].unsqueeze(-1) * context->get_saved_variables()[0], {}};
  }
};

}  // namespace

Tensor generalised_iou(const Tensor& predictions, const Tensor& targets, Backend backend) {
  if (backend != Backend::kKernel) return plain_iou(predictions, targets.detach());

  const std::vector<Tensor> pairs =
      at::broadcast_tensors({predictions.to(at::kFloat), targets.detach().to(at::kFloat)});
  return FusedIou::apply(pairs[0].contiguous(), pairs[1].contiguous());
}

}  // namespace lockstep
