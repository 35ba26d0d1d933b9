#include "tasks/nuclei/pixel_loss.h"

#include "kernels/centroids.h"
#include "kernels/pixel_losses.h"
#include "kernels/scalars.h"
#include "tasks/nuclei/hover_next.h"

namespace lockstep::nuclei {
namespace {

constexpr double kPriorDecay = 0.99;
constexpr double kEmaLabelSmoothing = 0.05;

/// The weights 1, 1 and 2 of background, inside and border.
Tensor three_class_weights(const Tensor& like) { return at::arange(3, like.options()).clamp_min(1); }

}  // namespace

Tensor three_class_map(const Tensor& ids) {
  const auto window_max = [](const Tensor& map) {
    return at::max_pool2d(map, /*kernel_size=*/3, /*stride=*/1, /*padding=*/1);
  };

  // A pixel is on a border if the highest id in its 3 x 3 window is above the lowest.
  const Tensor x = ids.to(at::kFloat).unsqueeze(1);
  const Tensor is_border = (window_max(x) + window_max(-x)).squeeze(1) > 0;
  return (ids > 0) * (1 + is_border);
}

Tensor centre_vectors(const Tensor& ids, int64_t most_ids) {
  const Backend backend = runs_kernel(Kernel::kCentroids, ids.device()) ? Backend::kKernel : Backend::kTwin;
  const Tensor sums = sums_of_places(ids, most_ids, backend).to(at::kDouble);
  const Tensor centres = (sums.narrow(1, 0, 2) / sums.narrow(1, 2, 1).clamp_min(1)).to(at::kFloat);

  // `places` is [2, H, W], with each pixel's row and its column.
  const Tensor rows = at::arange(ids.size(1), centres.options()).unsqueeze(1);
  const Tensor places = at::stack(at::broadcast_tensors({rows, at::arange(ids.size(2), centres.options())}));

  const Tensor own_centres = centres.gather(2, ids.flatten(1).unsqueeze(1).expand({-1, 2, -1}));
  const Tensor vectors = own_centres.unflatten(2, ids.sizes().slice(1)) - places;
  return vectors * (ids > 0).unsqueeze(1);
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
  const Tensor pixels = counts.slice(/*dim=*/0, /*start=*/3).type_as(prior_);
  if (config_.name == "ema") prior_.lerp_(pixels / pixels.sum(), 1 - kPriorDecay);
}

Tensor PixelLoss::class_sums(const Tensor& logits, const Tensor& classes) const {
  if (config_.own) return config_.own(logits, classes).flatten(1).sum(1);
  const ClassLoss loss = config_.name == "focal" ? ClassLoss::focal(config_.gamma)
                                                 : ClassLoss::cross_entropy(class_weights(), kEmaLabelSmoothing);
  return pixel_classification(logits, classes, loss, kernel_or_twin(Kernel::kPixelLosses, logits));
}

Tensor PixelLoss::sum(const Tensor& output, const TensorMap& targets) const {
  const c10::impl::ExcludeDispatchKeyGuard full_precision(c10::autocast_dispatch_keyset);
  const auto parts = output.split_with_sizes({kVectorChannels, kInstanceChannels - kVectorChannels, prior_.size(0)}, 1);

  const Tensor vector_loss = pixel_regression(parts[0], targets.at("vectors"), config_.vectors == "smooth_l1");
  const Tensor three_class_loss =
      pixel_classification(parts[1], targets.at("three_class"),
                           ClassLoss::cross_entropy(three_class_weights(output), config_.label_smoothing),
                           kernel_or_twin(Kernel::kPixelLosses, output));
  const Tensor class_loss = class_sums(parts[2], targets.at("classes"));
  return at::stack({vector_loss, three_class_loss, class_loss}, /*dim=*/1);
}

Tensor PixelLoss::normalise(const Tensor& sums, const Tensor& counts) const {
  const Tensor three_class_counts = counts.slice(/*dim=*/0, /*start=*/0, /*end=*/3).type_as(sums);
  const Tensor class_counts = counts.slice(/*dim=*/0, /*start=*/3).type_as(sums);

  // A weighted cross-entropy is divided by the sum of its pixels' weights, as in PyTorch. The focal loss is a mean over
  // pixels and classes, and a user's own loss is a mean over pixels.
  const Tensor class_denominator = config_.name == "ema" ? (class_counts * class_weights().type_as(sums)).sum()
                                                         : class_counts.sum() * (config_.own ? 1 : prior_.size(0));

  const double weight = config_.instance_weight;
  const Tensor vector_scale = over(weight, kVectorChannels * three_class_counts.sum());
  const Tensor three_class_scale = over(weight, (three_class_counts * three_class_weights(sums)).sum());
  const Tensor class_scale = over(1 - weight, class_denominator);
  return sums * at::stack({vector_scale, three_class_scale, class_scale});
}

}  // namespace lockstep::nuclei
