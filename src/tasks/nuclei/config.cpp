#include "tasks/nuclei/config.h"

#include "data/class_names.h"
#include "data/images/pixels.h"

namespace lockstep::nuclei {

TilesConfig::TilesConfig(const Scope& scope) : Section(scope) {
  if (tile_size && *tile_size % HoverNext::kStride != 0) scope["tile_size"].complain("it must be a multiple of 32");
  check_class_names(scope["classes"], classes, 1);
  check_channel_counts(scope, mean, std);
}

Tensor TilesConfig::normalise(const Tensor& images) const {
  std::vector<Tensor> channels = images.unbind(1);
  for (size_t c = 0; c < channels.size(); ++c)
    channels[c] = (channels[c] - mean->at(c % mean->size())) / std->at(c % std->size());
  return at::stack(channels, 3).permute({0, 3, 1, 2});
}

void PostprocessConfig::check_lengths(size_t classes) const {
  const auto check = [&](const char* key, size_t count) {
    if (count != 1 && count != classes)
      scope()[key].refuse(fmt::format("give one number, or one for each of the {} classes", classes));
  };
  if (foreground) check("foreground", foreground->size());
  if (marker) check("marker", marker->size());
  check("min_area", min_area.size());
  check("max_area", max_area.size());
}

Recipe PostprocessConfig::recipe() const {
  Recipe recipe{.min_area = min_area,
                .max_area = max_area,
                .max_hole = max_hole,
                .neighbours = diagonal ? 8 : 4,
                .by_majority = vote == "majority"};
  if (foreground) recipe.foreground = *foreground;
  if (marker) recipe.marker = *marker;
  return recipe;
}

Config::Config(const Scope& root) : TaskConfig(root) {
  augmentation.settle(
      {"mirror", "translate", "scale", "zoom", "rotate", "shear", "elastic", "hed", "color_jitter", "noise", "blur"});

  if (predict.tile_size % HoverNext::kStride != 0) predict.scope()["tile_size"].complain("it must be a multiple of 32");
  if (predict.overlap % 8 != 0 || 2 * predict.overlap > predict.tile_size)
    predict.scope()["overlap"].complain("it must be a multiple of 8, and at most half a tile");
  if (predict.region_tiles % 2 != 0 || predict.region_tiles * predict.tile_size > 1 << 14)
    predict.scope()["region_tiles"].complain("it must be even, and span at most 16,384 pixels");
}

void Config::adopt(const Pretrained& weights) {
  model.backbone->adopt(weights.tensors);

  // HoVer-NeXt's own checkpoints say nothing, and take pixels as they are.
  const bool is_undescribed = weights.description.empty() && !weights.lacks_config;
  if (is_undescribed && weights.tensors.contains("heads.0.0.weight")) return;
  weights.settle_normalisation(data.mean, data.std);
}

}  // namespace lockstep::nuclei
