// Scores a model on labelled tiles. The watershed runs on CPU threads, and only a tally of each tile is kept, so no map
// crosses between ranks unless predictions are wanted.
#pragma once

#include "tasks/nuclei/config.h"
#include "tasks/nuclei/view_average.h"

namespace lockstep::nuclei {

class TileScorer : public Scorer {
 public:
  /// What all the scorers of one model share.
  struct Setting {
    const Config& config;
    DataRequest request;
    PixelLoss loss;
    int64_t views;            ///< Of test-time augmentation.
    masks::Network ensemble;  ///< If it is set, it is scored in place of the model.
  };

  /// Each of `recipes` is tried on the same pass of the network. `score` gives the metrics of the first.
  TileScorer(Setting setting, std::vector<Recipe> recipes)
      : setting_(std::move(setting)),
        recipes_(std::move(recipes)),
        average_(setting_.views, setting_.config.data, setting_.request) {}

  [[nodiscard]] std::vector<Metric> metrics() const override;

  /// The rows have "tallies" [N, recipes, 1 + classes, figures], and with predictions "maps" [N, H, W, 2] of ids and
  /// classes.
  [[nodiscard]] TensorMap evaluate(const Model& model, const TensorMap& batch, RowsFor purpose) const override;

  [[nodiscard]] Json score(const TensorMap& rows) const override;
  [[nodiscard]] Rescorer rescorer(const TensorMap& rows) const override;

  /// The metrics of one of the recipes, without the loss.
  [[nodiscard]] Json score_recipe(const TensorMap& rows, int64_t recipe) const;

 private:
  Setting setting_;
  std::vector<Recipe> recipes_;
  ViewAverage average_;
};

}  // namespace lockstep::nuclei
