#include "tasks/detection/config.h"

#include <set>

#include "core/text.h"
#include "data/class_names.h"
#include "tasks/detection/boxes/box_set.h"
#include "tasks/detection/boxes/coco_files.h"
#include "tasks/detection/boxes/coco_metrics.h"
#include "tasks/detection/detector.h"
#include "tasks/detection/logs/log_set.h"
#include "tasks/detection/logs/pick_metrics.h"

namespace lockstep::detection {

Config::Config(const Scope& root) : TaskConfig(root) {
  check_class_names(data.scope()["classes"], data.classes, 1);
  if (data.logs.patch_stride && *data.logs.patch_stride > data.logs.patch_rows)
    data.logs.scope()["patch_stride"].complain("over patch_rows, it would leave parts of the log out");
}

Json Config::defaults() const {
  return {{"optimizer", {{"name", "adamw"}, {"lr", 1e-4}, {"weight_decay", 1e-4}}},
          {"train", {{"duration", "50 epochs"}, {"batch_size", 8}, {"clip_norm", 0.1}}},
          {"eval", {{"batch_size", 8}, {"save_predictions", "best"}}}};
}

void Config::adopt(const Pretrained& weights) {
  pixels.mean.settle(weights.mean);
  pixels.std.settle(weights.deviation);
  model.backbone->adopt(weights.tensors);
  if (!weights.may_be_partial) model.compare_with(weights.description);
  model.frozen_norms.settle(true);
  model.frozen_stages.settle(1);
  backbone_rate.factor.settle(0.1);
}

std::unique_ptr<Dataset> Config::make_dataset(const DataRequest& request) {
  if (!data.objects) {
    const bool logs = data.format == "auto" ? holds_logs(request.config.path[0]) : data.format == "borehole";
    data.objects.settle(logs ? "sinusoids" : "boxes");
  }
  const bool boxes = *data.objects == "boxes";
  if (data.format != "auto" && boxes == (data.format == "borehole"))
    data.scope()["format"].refuse(fmt::format("this model detects {}", *data.objects));
  if (augment_list.given().kind == Value::Kind::kNull) {
    const Json usual = boxes ? Json{"flip", "random_crop", "random_resize"}
                             : Json{"shift", "mirror", "roll", "brightness", "blur", "noise"};
    steps = read_steps(augment_list = augment_list.or_automatic(to_value(usual, "the default")));
  }
  std::unique_ptr<ObjectSet> dataset;
  if (boxes) {
    dataset = std::make_unique<BoxSet>(*this, request);
  } else {
    dataset = std::make_unique<LogSet>(*this, request);
  }
  set = dataset.get();
  geometry = set->geometry();
  return dataset;
}

std::vector<Metric> Config::metrics() const {
  std::vector<Metric> all = geometry.is_box() ? coco_metrics() : pick_metrics();
  all.insert(all.end(), {{"loss", false}, {"class_error", false}, {"cardinality_error", false}});
  return all;
}

Json Config::score_files(const Scope& root, const fs::path& truth, const fs::path& predictions) const {
  const ResultsConfig options(root["eval"]);
  root.ledger().check();
  if (lowercase(truth.extension().string()) == ".json") return score_coco_files(truth, predictions);
  return score_pick_files(truth, predictions, options.min_score);
}

std::unique_ptr<Task> Config::make_task() {
  backbone_rate.factor.settle(1);
  loss.own.open(std::ssize(*data.classes) + 1, /*labels=*/true);
  return std::make_unique<Detector>(*this);
}

}  // namespace lockstep::detection
