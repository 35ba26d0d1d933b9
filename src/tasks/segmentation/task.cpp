#include "tasks/segmentation/task.h"

#include "tasks/segmentation/data/sources.h"
#include "tasks/segmentation/results/mask_writer.h"
#include "tasks/segmentation/results/pictures.h"
#include "tasks/segmentation/results/predictor.h"
#include "tasks/segmentation/score_files.h"
#include "tasks/segmentation/scorer.h"

namespace lockstep::segmentation {
namespace {

Task make_task(Config& config, const DataRequest& request, const std::shared_ptr<const MaskSet>& tiles) {
  const MasksConfig& data = config.data;
  const int64_t classes = std::ssize(*data.classes);
  config.loss.own.open(classes, /*labels=*/true, /*pixels=*/true);
  const auto loss = std::make_shared<SegmentationLoss>(config.loss, classes, request.device);

  Task task{.model = make_unet_model(config.model, data, {classes}),
            .objective = loss,
            .scorer = std::make_shared<MaskScorer>(data, request.config, loss),
            .writer = std::make_shared<MaskWriter>(data, tiles),
            .illustrator = make_illustrator(data)};
  task.scorer_of_ensemble = [&data, &splits = request.config, loss](const masks::Ensemble& ensemble) {
    return std::make_shared<MaskScorer>(data, splits, loss, masks::network_of(ensemble));
  };
  return task;
}

Json describe_export(const Json& config) {
  Json facts = masks::describe_tiles(config.at("data"));
  facts["mask_values"] = config.at("data").at("values");
  return facts;
}

}  // namespace

void Config::adopt(const Pretrained& weights) {
  model.backbone->adopt(weights.tensors);
  weights.settle_normalisation(data.mean, data.std, data.intensity);
}

TaskData Config::open_data(const DataRequest& request) {
  data.mean.settle({0});
  data.std.settle({1});
  if (request.labelled) {
    const auto tiles = std::make_shared<MaskSet>(data, augmentation, request);
    return {tiles, [this, request, tiles] { return make_task(*this, request, tiles); }};
  }

  // An image that would have been trained on as it is keeps its own pixels.
  const auto inputs = std::make_shared<masks::InputSet>(data, predict, request, masks::kSameResolution, vocabulary());
  const auto make_streaming_task = [this, inputs, request] {
    Task task = make_task(*this, request, /*tiles=*/nullptr);
    task.streaming = std::make_shared<Predictor>(*this, *inputs, request);
    return task;
  };
  return {inputs, make_streaming_task};
}

TaskKind task_kind() {
  return {.name = "segmentation",
          .read = read_task_config<Config>,
          .defaults = {{"optimizer", {{"name", "adamw"}, {"lr", 1e-3}, {"weight_decay", 1e-4}}},
                       {"train", {{"duration", "50 epochs"}, {"batch_size", 8}, {"clip_norm", 2}}},
                       {"eval", {{"batch_size", 8}}}},
          .data_keys = {.of_layout = {"images"}, .of_targets = {"binary", "values", "ignore", "undrawn"}},
          .describe_export = describe_export,
          .score_files = score_mask_files};
}

}  // namespace lockstep::segmentation
