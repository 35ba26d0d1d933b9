#include "tasks/detection/detr/detr.h"

#include <numbers>

namespace lockstep::detection {
namespace {

/// [N, h, w, width] from which cells of [N, h, w] are not padding.
Tensor sine_positions(const Tensor& seen, int64_t width, at::ScalarType type) {
  const Tensor pair = at::arange(width / 4, seen.options().dtype(type));
  const Tensor frequencies = at::pow(at::scalar_tensor(1e4, type), pair * (-4.0 / static_cast<double>(width)));

  std::vector<Tensor> shares;
  for (const int64_t axis : {1, 2}) {
    const Tensor count = seen.cumsum(axis, type);
    shares.push_back(count / (count.slice(axis, -1) + 1e-6));
  }

  const Tensor angles = (at::stack(shares, 3) * (2 * std::numbers::pi)).view({-1, 1}) * frequencies;
  return at::stack({angles.sin(), angles.cos()}, 2).view({seen.size(0), seen.size(1), seen.size(2), width});
}

}  // namespace

Detr::Detr(const TransformerConfig& config, std::shared_ptr<Backbone> backbone, int64_t classes, int64_t place_size)
    : config_(config),
      backbone_(add_container(*this, "backbone.0")->register_module("body", std::move(backbone))),
      transformer_(register_module("transformer", std::make_shared<Transformer>(config))),
      projection_(*this, "input_proj", {config.width, backbone_->stages().back().channels, 1, 1}),
      class_head_(*this, "class_embed", {classes + 1, config.width}) {
  for (const int64_t out : {config.width, config.width, place_size})
    place_head_.push_back({*this, fmt::format("bbox_embed.layers.{}", place_head_.size()), {out, config.width}});

  const auto add_table = [&](const char* path, const Tensor& values) {
    return add_container(*this, path)->register_parameter("weight", values);
  };
  queries_ = add_table("query_embed", at::randn({config.queries, config.width}));
  if (config.positions == "sine") return;
  row_table_ = add_table("backbone.1.row_embed", at::rand({config.position_cells, config.width / 2}));
  column_table_ = add_table("backbone.1.col_embed", at::rand({config.position_cells, config.width / 2}));
}

Tensor Detr::learned_positions(int64_t height, int64_t width) const {
  const Tensor columns = column_table_.narrow(0, 0, width).expand({1, height, -1, -1});
  return at::cat({columns, row_table_.narrow(0, 0, height).unsqueeze(1).expand_as(columns)}, 3);
}

Transformer::Image Detr::embed(const Tensor& features, const Tensor& sizes, Canvas canvas) const {
  const int64_t height = features.size(2);
  const int64_t width = features.size(3);
  Transformer::Image image{projection_(features.flatten(2).transpose(1, 2))};

  Tensor seen = features.new_ones({1, height, width}, at::kBool);
  if (sizes.defined()) {
    // Cell i of n takes the pixel floor(i * side / n).
    const auto inside = [&](int64_t axis, int64_t cells, int64_t side) {
      return at::arange(cells, sizes.options()) * side < sizes.narrow(1, axis, 1) * cells;
    };
    seen = inside(0, height, canvas.height).unsqueeze(2) & inside(1, width, canvas.width).unsqueeze(1);
    image.seen = seen.view({-1, 1, 1, height * width});
  }

  image.positions = row_table_.defined() ? learned_positions(height, width)
                                         : sine_positions(seen, config_.width, queries_.scalar_type());
  image.positions = image.positions.flatten(1, 2);
  return image;
}

Predictions Detr::forward(const Tensor& images, const Tensor& sizes, bool every_layer) const {
  Transformer::Image image = embed(backbone_->features(images).back(), sizes, {images.size(2), images.size(3)});
  image.tokens = transformer_->encode(image);
  Tensor states = transformer_->decode(image, queries_);
  if (!every_layer) states = states.slice(0, -1);

  // In 16 bits a box's edges would be pixels apart from where they are meant to be.
  const c10::impl::ExcludeDispatchKeyGuard full_precision(c10::autocast_dispatch_keyset);
  const Tensor x = states.type_as(queries_);
  const Tensor logits = class_head_(x);
  const Tensor hidden = place_head_[1](place_head_[0](x, {.relu = true}), {.relu = true});
  return {logits, place_head_[2](hidden).sigmoid()};
}

}  // namespace lockstep::detection
