#include "tasks/nuclei/task.h"

#include "tasks/nuclei/data/nuclei_set.h"
#include "tasks/nuclei/illustrate.h"
#include "tasks/nuclei/predict/predictor.h"
#include "tasks/nuclei/score_files.h"
#include "tasks/nuclei/tables.h"
#include "tasks/nuclei/threshold_search.h"

namespace lockstep::nuclei {
namespace {

class PixelObjective : public Objective {
 public:
  PixelObjective(PixelLoss loss, int64_t classes)
      : Objective({.terms = {"vectors", "three_class", "class"},
                   .count_size = 3 + 1 + classes,  // As `PixelLoss::count` gives them.
                   .state = {{"class_prior", loss.prior()}}}),
        loss_(std::move(loss)) {}

  [[nodiscard]] Tensor count(const TensorMap& batch) const override { return loss_.count(batch).sum(0); }

  [[nodiscard]] Loss loss(const TensorMap& outputs, const TensorMap& batch, const Tensor& counts) const override {
    loss_.observe(counts);
    return {.terms = loss_.normalise(loss_.sum(outputs.at("output"), batch).sum(0), counts)};
  }

 private:
  PixelLoss loss_;
};

Task make_task(Config& config, const DataRequest& request, const std::shared_ptr<const NucleiSet>& tiles) {
  const std::vector<std::string>& classes = *config.data.classes;
  config.postprocess.check_lengths(classes.size());
  config.loss.own.open(1 + std::ssize(classes), /*labels=*/true, /*pixels=*/true);

  // Test-time augmentation is too slow for the validations during training.
  const PixelLoss loss(config.loss, std::ssize(classes));
  const TileScorer::Setting plain{config, request, loss, /*views=*/0};
  const TileScorer::Setting with_views{config, request, loss, config.views.views};
  const std::vector<Recipe> recipe{config.postprocess.recipe()};

  Task task{.model = make_unet_model(config.model, config.data, decoder_outputs(std::ssize(classes))),
            .objective = std::make_shared<PixelObjective>(loss, std::ssize(classes)),
            .scorer = std::make_shared<TileScorer>(plain, recipe),
            .writer = std::make_shared<TileWriter>(config.data, tiles),
            .illustrator = make_illustrator(),
            .final_scorer = std::make_shared<TileScorer>(with_views, recipe)};
  task.scorer_of_ensemble = [with_views, &config](const masks::Ensemble& ensemble) {
    TileScorer::Setting together = with_views;
    together.ensemble = masks::network_of(ensemble);
    return std::make_shared<TileScorer>(together, std::vector{config.recipe_of(ensemble)});
  };
  if (!config.postprocess.foreground || !config.postprocess.marker)
    task.tuner = std::bind_front(search_thresholds, with_views);
  return task;
}

Json describe_export(const Json& config) {
  Json facts = masks::describe_tiles(config.at("data"));
  facts["postprocess"] = config.at("postprocess");
  return facts;
}

}  // namespace

TaskData Config::open_data(const DataRequest& request) {
  data.mean.settle({0});
  data.std.settle({1});
  if (request.labelled) {
    const auto tiles = std::make_shared<NucleiSet>(*this, request);
    return {tiles, [this, request, tiles] { return make_task(*this, request, tiles); }};
  }

  // The model's resolution is rounded, and images from its own microscope must not be resampled for that.
  const auto inputs =
      std::make_shared<masks::InputSet>(data, predict, request, /*tolerance=*/1.01, masks::usual_vocabulary());
  const auto make_streaming_task = [this, inputs, request] {
    Task task = make_task(*this, request, /*tiles=*/nullptr);
    task.streaming = std::make_shared<Predictor>(*this, *inputs, request);
    return task;
  };
  return {inputs, make_streaming_task};
}

TaskKind task_kind() {
  return {.name = "nuclei",
          .read = read_task_config<Config>,
          .defaults = {{"optimizer", {{"name", "adamw"}, {"lr", 1e-4}, {"weight_decay", 1e-4}}},
                       {"train", {{"duration", "200 epochs"}, {"batch_size", 24}, {"clip_norm", 2}}},
                       {"eval", {{"every", "5 epochs"}, {"batch_size", 16}}}},
          .data_keys = {.of_split = {"published_fold"}},
          .describe_export = describe_export,
          .score_files = score_map_files};
}

}  // namespace lockstep::nuclei
