#include "tasks/nuclei/tile_scorer.h"

#include "core/threads.h"
#include "tasks/nuclei/scoring/metrics.h"

namespace lockstep::nuclei {

std::vector<Metric> TileScorer::metrics() const { return nuclei_metrics(); }

TensorMap TileScorer::evaluate(const Model& model, const TensorMap& batch, RowsFor purpose) const {
  const Config& config = setting_.config;
  const masks::Network network = setting_.ensemble ? setting_.ensemble : masks::network_of(model);
  const Tensor output = network(batch.at("images"));
  const Tensor probabilities = average_.probabilities(batch.at("images"), network, output);
  const Tensor ids = batch.at("ids").cpu();
  const Tensor classes = batch.at("classes").cpu();

  const int64_t tiles = probabilities.size(0);
  const auto class_count = static_cast<int32_t>(config.data.classes->size());
  const bool keeps_maps = purpose == RowsFor::kPredictions;
  const Tensor tallies = at::empty({tiles, std::ssize(recipes_), 1 + class_count, kFigures}, at::kDouble);
  const Tensor maps = at::empty({keeps_maps ? tiles : 0, probabilities.size(1), probabilities.size(2), 2}, at::kShort);

  parallel_each(tiles, setting_.request.workers, [&](int64_t i) {
    const Probabilities tile(probabilities[i]);
    const Labelling truth{LabelMap(ids[i]), LabelMap(classes[i])};
    for (int64_t k = 0; k < std::ssize(recipes_); ++k) {
      Labelling found = tile.labelling(tile.nuclei(recipes_[k]));
      tallies[i][k].copy_(tally(truth, found, class_count, config.matching));
      if (keeps_maps) maps[i].copy_(at::stack({found.ids.tensor(), found.classes.tensor()}, /*dim=*/2));
    }
  });

  return {{"tallies", tallies},
          {"maps", maps},
          {"tile", batch.at("tile")},
          {"tissue", batch.at("tissue")},
          {"terms", setting_.loss.unweighted().sum(output, batch)},
          {"counts", setting_.loss.count(batch)}};
}

Json TileScorer::score(const TensorMap& rows) const {
  const Tensor terms =
      setting_.loss.unweighted().normalise(rows.at("terms").to(at::kDouble).sum(0), rows.at("counts").sum(0));
  Json metrics = {{"loss", terms.sum().item<double>()}};
  metrics.update(score_recipe(rows, /*recipe=*/0));
  return metrics;
}

Rescorer TileScorer::rescorer(const TensorMap& rows) const {
  TensorMap small = rows;
  small.erase("maps");
  return rescore_drawn_rows(small, [this](const TensorMap& drawn) { return score(drawn); });
}

Json TileScorer::score_recipe(const TensorMap& rows, int64_t recipe) const {
  return score_tallies(rows.at("tallies").select(1, recipe), rows.at("tissue"), *setting_.config.data.classes,
                       setting_.request.config.unscored_names());
}

}  // namespace lockstep::nuclei
