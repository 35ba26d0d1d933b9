#include "tasks/nuclei/config.h"

namespace lockstep::nuclei {
namespace {

/// For each class, the mean over the members of the threshold `key`. A member that has left it open has `if_open`.
std::vector<double> mean_threshold(const masks::Ensemble& ensemble, const char* key, const std::vector<double>& if_open,
                                   size_t classes) {
  std::vector<double> means(classes);
  for (const StreamingPredictor::Member& member : ensemble) {
    const Json& stored = member.config.at("postprocess").at(key);
    const std::vector<double> own = stored.is_array() ? stored.get<std::vector<double>>() : if_open;
    for (size_t k = 0; k < classes; ++k) means[k] += own[k % own.size()] / static_cast<double>(ensemble.size());
  }
  return means;
}

}  // namespace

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

Recipe Config::recipe_of(const masks::Ensemble& ensemble) const {
  Recipe recipe = postprocess.recipe();
  recipe.foreground = mean_threshold(ensemble, "foreground", Recipe().foreground, data.classes->size());
  recipe.marker = mean_threshold(ensemble, "marker", Recipe().marker, data.classes->size());
  return recipe;
}

void Config::adopt(const Pretrained& weights) {
  model.backbone->adopt(weights.tensors);

  // HoVer-NeXt's own checkpoints say nothing, and take pixels as they are.
  const bool is_undescribed = weights.description.empty() && !weights.lacks_config;
  if (is_undescribed && weights.tensors.contains("heads.0.0.weight")) return;
  weights.settle_normalisation(data.mean, data.std, data.intensity);
}

}  // namespace lockstep::nuclei
