#include "kernels/pixel_losses.h"

#include <torch/csrc/autograd/custom_function.h>

namespace lockstep {
namespace {

Tensor sum_per_sample(const Tensor& values) { return values.sum(at::IntArrayRef{1, 2, 3}); }

/// The CUDA kernel computes the softmax again for the gradient, so nothing but the logits themselves is saved.
struct FusedClassLoss : torch::autograd::Function<FusedClassLoss> {
  /// `logits` is [all pixels, C], and `labels` is [N, pixels per image].
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& logits, const Tensor& labels,
                        const ClassLoss& loss) {
    context->save_for_backward({logits, labels, loss.weights});
    context->saved_data["numbers"] = std::vector{loss.on, loss.off, loss.gamma};
    return run(logits, labels, loss, /*dsums=*/{}).sum(1);
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& gradients) {
    const auto saved = context->get_saved_variables();
    const auto numbers = context->saved_data["numbers"].toDoubleVector();
    const Tensor& logits = saved[0];
    const Tensor& labels = saved[1];
    const ClassLoss loss{.weights = saved[2], .on = numbers[0], .off = numbers[1], .gamma = numbers[2]};
    return {run(logits, labels, loss, gradients[0].contiguous()), {}, {}};
  }

  /// Returns each pixel's loss, or the gradient of the logits if `dsums`, the gradient of each image's sum, is defined.
  static Tensor run(const Tensor& logits, const Tensor& labels, const ClassLoss& loss, const Tensor& dsums) {
    Tensor out = logits.new_empty((dsums.defined() ? logits : labels).sizes());
    kernels::pixel_losses({.images = labels.size(0),
                           .pixels = labels.size(1),
                           .channels = static_cast<int>(logits.size(1)),
                           .logits = logits.const_data_ptr<float>(),
                           .stride = logits.stride(0),
                           .labels = labels.const_data_ptr<int64_t>(),
                           .weights = pointer_or_null<float>(loss.weights),
                           .on = static_cast<float>(loss.on),
                           .off = static_cast<float>(loss.off),
                           .gamma = static_cast<float>(loss.gamma),
                           .dsums = pointer_or_null<float>(dsums),
                           .out = out.data_ptr<float>()},
                          stream_of(logits));
    return out;
  }
};

}  // namespace

Tensor pixel_regression(const Tensor& values, const Tensor& targets, bool smooth) {
  return sum_per_sample(smooth ? at::smooth_l1_loss(values, targets, at::Reduction::None)
                               : (values - targets).square());
}

Tensor pixel_classification(const Tensor& logits, const Tensor& labels, const ClassLoss& loss, Backend backend) {
  if (backend == Backend::kKernel) {
    const Tensor rows = logits.permute({0, 2, 3, 1}).flatten(0, 2).to(at::kFloat);
    const Tensor weights = loss.weights.defined() ? packed(loss.weights.type_as(rows)) : Tensor();
    return FusedClassLoss::apply(rows.stride(1) == 1 ? rows : rows.contiguous(),
                                 labels.to(at::kLong).flatten(1).contiguous(),
                                 ClassLoss{weights, loss.on, loss.off, loss.gamma});
  }

  // The classes are too few to fill a CPU's vectors, so each gets a plane of its own.
  const Tensor log_p = logits.contiguous().log_softmax(1);
  const Tensor one_hot =
      (labels.unsqueeze(1) == at::arange(logits.size(1), labels.options()).view({-1, 1, 1})).type_as(log_p);

  Tensor factors = one_hot * (loss.on - loss.off) + loss.off;
  if (loss.weights.defined()) factors = factors * loss.weights.view({-1, 1, 1});
  // The floor keeps the gradient finite where p is 1 and gamma is below 1.
  if (loss.gamma > 0) factors = factors * (1 - log_p.exp()).clamp_min(1e-12).pow(loss.gamma);
  return -sum_per_sample(factors * log_p);
}

}  // namespace lockstep
