#include "tasks/nuclei/pixel_loss.h"

#include "kernels/pixel_losses.h"
#include "kernels/scalars.h"
#include "tasks/nuclei/hover_next.h"

namespace lockstep::nuclei {
namespace {

constexpr double kPriorKept = 0.99, kEmaSmoothing = 0.05;

/// 1, 1, 2: a border pixel counts twice.
Tensor three_class_weights(const Tensor& like) { return at::arange(3, like.options()).clamp_min(1); }

}  // namespace

Tensor three_class_map(const Tensor& ids) {
  const Tensor x = ids.to(at::kFloat).unsqueeze(1);
  const Tensor uneven = (at::max_pool2d(x, 3, 1, 1) + at::max_pool2d(-x, 3, 1, 1)).squeeze(1) > 0;
  return (ids > 0) * (1 + uneven);
}

Tensor centre_vectors(const Tensor& ids, int64_t most_ids) {
  // The sums are of integers, so their order does not matter.
  const Tensor rows = at::arange(ids.size(1), ids.options()).unsqueeze(1),
               columns = at::arange(ids.size(2), ids.options());
  const Tensor places =
      at::stack(at::broadcast_tensors({rows, columns, ids.new_ones({})})).flatten(1).expand({ids.size(0), -1, -1});
  const Tensor index = ids.flatten(1).unsqueeze(1).expand_as(places);
  const Tensor sums = ids.new_zeros({ids.size(0), 3, most_ids + 1}).scatter_add_(2, index, places).to(at::kDouble);
  const Tensor centres = (sums.narrow(1, 0, 2) / sums.narrow(1, 2, 1).clamp_min(1)).to(at::kFloat);
  const Tensor vectors = centres.gather(2, index.narrow(1, 0, 2)) - places.narrow(1, 0, 2);
  return vectors.unflatten(2, ids.sizes().slice(1)) * (ids > 0).unsqueeze(1);
}

PixelLoss::PixelLoss(const PixelLossConfig& config, int64_t classes)
    : config_(config), prior_(at::full(1 + classes, 1 / static_cast<double>(1 + classes))) {}

PixelLoss PixelLoss::unweighted() const {
  PixelLoss copy = *this;
  copy.prior_ = at::zeros_like(prior_);
  return copy;
}

Tensor PixelLoss::count(const TensorMap& targets) const {
  const auto tally = [&](const char* name, int64_t labels) {
    const Tensor& map = targets.at(name);
    return (map.flatten(1).unsqueeze(1) == at::arange(labels, map.options()).unsqueeze(1)).sum(2);
  };
  return at::cat({tally("three_class", 3), tally("classes", prior_.size(0))}, 1);
}

void PixelLoss::observe(const Tensor& counts) const {
  const Tensor pixels = counts.slice(0, 3).type_as(prior_);
  if (config_.name == "ema") prior_.lerp_(pixels / pixels.sum(), 1 - kPriorKept);
}

Tensor PixelLoss::class_sums(const Tensor& logits, const Tensor& classes) const {
  if (config_.own) return config_.own(logits, classes).flatten(1).sum(1);
  const ClassLoss loss = config_.name == "focal" ? ClassLoss::focal(config_.gamma)
                                                 : ClassLoss::cross_entropy(class_weights(), kEmaSmoothing);
  return pixel_classification(logits, classes, loss, kernel_or_twin(Kernel::kPixelLosses, logits));
}

Tensor PixelLoss::sum(const Tensor& output, const TensorMap& targets) const {
  const c10::impl::ExcludeDispatchKeyGuard full_precision(c10::autocast_dispatch_keyset);
  const auto parts = output.split_with_sizes({kVectorChannels, kInstanceChannels - kVectorChannels, prior_.size(0)}, 1);
  return at::stack({pixel_regression(parts[0], targets.at("vectors"), config_.vectors == "smooth_l1"),
                    pixel_classification(parts[1], targets.at("three_class"),
                                         ClassLoss::cross_entropy(three_class_weights(output), config_.label_smoothing),
                                         kernel_or_twin(Kernel::kPixelLosses, output)),
                    class_sums(parts[2], targets.at("classes"))},
                   1);
}

Tensor PixelLoss::normalise(const Tensor& sums, const Tensor& counts) const {
  const Tensor three = counts.slice(0, 0, 3).type_as(sums), classes = counts.slice(0, 3).type_as(sums);
  const Tensor of_classes = config_.name == "ema" ? (classes * class_weights().type_as(sums)).sum()
                                                  : classes.sum() * (config_.own ? 1 : prior_.size(0));
  const double weight = config_.instance_weight;
  return sums * at::stack({over(weight, kVectorChannels * three.sum()),
                           over(weight, (three * three_class_weights(sums)).sum()), over(1 - weight, of_classes)});
}

}  // namespace lockstep::nuclei
