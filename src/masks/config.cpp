#include "masks/config.h"

#include "data/class_names.h"
#include "data/images/pixels.h"
#include "task/task_config.h"

namespace lockstep::masks {

TilesConfig::TilesConfig(const Scope& scope, const char* classes_doc, size_t fewest_classes)
    : Section(scope), classes(automatic<std::vector<std::string>>("classes", {}, classes_doc)) {
  if (tile_size && *tile_size % kSideMultiple != 0) scope["tile_size"].complain("it must be a multiple of 32");
  check_class_names(scope["classes"], classes, fewest_classes);
  check_channel_counts(scope, mean, std);
}

Tensor TilesConfig::normalise(const Tensor& images) const {
  std::vector<Tensor> channels = images.unbind(1);
  for (size_t c = 0; c < channels.size(); ++c)
    channels[c] = (channels[c] - mean->at(c % mean->size())) / std->at(c % std->size());
  return at::stack(channels, 3).permute({0, 3, 1, 2});
}

Json describe_tiles(const Json& data) {
  Json preprocessing = pick_keys(data, {"tile_size", "microns_per_pixel"});
  preprocessing.update(describe_pixels(data));
  return {{"classes", data.at("classes")}, {"preprocessing", preprocessing}};
}

PredictConfig::PredictConfig(const Scope& scope, const Defaults& defaults) : Section(scope), defaults(defaults) {
  if (tile_size % kSideMultiple != 0) scope["tile_size"].complain("it must be a multiple of 32");
  if (overlap % 8 != 0 || 2 * overlap > tile_size)
    scope["overlap"].complain("it must be a multiple of 8, and at most half a tile");
  if (region_tiles % 2 != 0 || region_tiles * tile_size > 1 << 14)
    scope["region_tiles"].complain("it must be even, and span at most 16,384 pixels");
}

}  // namespace lockstep::masks
