#include "heads/image_model.h"

#include <cmath>
#include <numbers>

#include "heads/grad_cam.h"

namespace lockstep {
namespace {

BackbonePlan plan_backbone(const ImageModelConfig& config, const WholeImagesConfig& images, int64_t outputs) {
  const InputConfig& input = images.input;
  const Canvas canvas = input.canvas();
  BackbonePlan plan{.small_images = std::min(canvas.height, canvas.width) <= 64,
                    .frozen_norms = config.frozen_norms,
                    .frozen_stages = config.frozen_stages,
                    .recompute = config.recompute,
                    .classes = outputs,
                    .dropout = config.dropout,
                    .sizes = {{canvas.height, canvas.width}},
                    .channels = images.pixels.intensity.input_channels()};

  if (input.multi_scale.range) {
    for (const auto [height, width] : input.training_canvases()) plan.sizes.push_back({height, width});
  }
  return plan;
}

/// Draws a weight as the function of this name in torch.nn.init does. Some take their own deviation from its shape.
void draw_weight(const Tensor& weight, const std::string& way, double deviation) {
  const auto fan_in = static_cast<double>(weight[0].numel());
  const auto fan_out = static_cast<double>(weight.select(1, 0).numel());
  if (way.starts_with("kaiming")) deviation = std::sqrt(2 / fan_out);
  if (way.starts_with("xavier")) deviation = std::sqrt(2 / (fan_in + fan_out));

  if (way.ends_with("uniform")) {
    weight.uniform_(-std::numbers::sqrt3 * deviation, std::numbers::sqrt3 * deviation);
  } else if (way == "trunc_normal") {  // It is cut off at -2 and 2, by the inverse of the distribution function.
    const double unit = std::numbers::sqrt2 * deviation;
    const double reach = std::min(std::erf(2 / unit), 1 - 1e-7);
    weight.uniform_(-reach, reach).erfinv_().mul_(unit);
  } else {
    weight.normal_(0, deviation);
  }
}

/// Draws the weights again, where `conv_init` and `linear_init` ask for another way than the network's own.
void redraw_weights(const ImageModelConfig& config, const torch::nn::Module& network) {
  for (const auto& entry : network.named_parameters()) {
    const Tensor weight = entry.value().detach();
    if (weight.dim() < 2 || !entry.key().ends_with(".weight")) continue;

    const bool is_linear = weight.dim() == 2;
    const std::string& way = is_linear ? config.linear_init : config.conv_init;
    if (way != "usual") draw_weight(weight, way, is_linear ? config.linear_init_std : config.conv_init_std);
  }
}

}  // namespace

void adopt_image_weights(const Pretrained& weights, ImageModelConfig& config, PixelsConfig& pixels) {
  weights.settle_normalisation(pixels.mean, pixels.std, pixels.intensity);
  config.backbone->adopt(weights.tensors);
}

Model make_image_model(ImageModelConfig& config, const WholeImagesConfig& images,
                       const std::vector<std::string>& output_names) {
  const int64_t outputs = std::ssize(output_names);
  const std::shared_ptr<Backbone> backbone = config.backbone->build(plan_backbone(config, images, outputs));
  const Backbone::Head last_layer = backbone->add_head(outputs, config.dropout);
  redraw_weights(config, *backbone);

  // The outputs have the type of the images, even under autocast.
  const auto forward = [backbone, last_layer](const TensorMap& batch) {
    const Tensor& images = batch.at("images");
    return TensorMap{{"output", last_layer.logits(backbone->features(images).back()).to(images.scalar_type())}};
  };
  const auto role_of = [&config, backbone, last = last_layer.name](const std::string& name) {
    return ParameterRole{.starts_frozen = config.frozen_for.amount > 0 && !name.starts_with(last + "."),
                         .is_output_weight = name == last + ".weight",
                         .is_embedding = backbone->is_embedding(name)};
  };
  const auto translate = [backbone, last = last_layer.name, output_names](const TensorMap& weights) {
    return Translation{.tensors = backbone->translate(weights), .head = last, .classes = output_names};
  };
  const auto check_micro_batch = [backbone, largest = images.input.training_canvases().back()](int64_t samples) {
    backbone->check_micro_batch(samples, std::max(largest.height, largest.width));
  };
  const auto activation_map = [backbone, last_layer, output_names](const TensorMap& batch) {
    return grad_cam(*backbone, last_layer, batch.at("images"), output_names);
  };

  return {.module = backbone,
          .forward = forward,
          .role_of = role_of,
          .unfreeze_after = config.frozen_for,
          .translate = translate,
          .last_weight = last_layer.name + ".weight",
          .activation_map = activation_map,
          .can_share_norms = backbone->can_share_norms(),
          .takes_channels_last = backbone->takes_channels_last(),
          .check_micro_batch = check_micro_batch};
}

DrawSample draw_model_input(const PixelsConfig& pixels) {
  constexpr int64_t kSide = 160;
  return [&pixels](const TensorMap& batch, int64_t row) {
    return Picture::of_input(pixels.undo(batch.at("images")[row]), kSide);
  };
}

}  // namespace lockstep
