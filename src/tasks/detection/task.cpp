#include "tasks/detection/task.h"

#include "core/text.h"
#include "data/augment/steps.h"
#include "data/class_names.h"
#include "tasks/detection/boxes/box_set.h"
#include "tasks/detection/boxes/coco_files.h"
#include "tasks/detection/boxes/tiled_scorer.h"
#include "tasks/detection/findings.h"
#include "tasks/detection/illustrate.h"
#include "tasks/detection/logs/log_set.h"
#include "tasks/detection/logs/pick_metrics.h"
#include "tasks/detection/object_scorer.h"

namespace lockstep::detection {
namespace {

class DetectionWriter : public Writer {
 public:
  explicit DetectionWriter(const ObjectSet& set) : set_(set) {}

  [[nodiscard]] std::vector<std::string> files() const override { return set_.result_files(); }

  void write(const fs::path& folder, const std::vector<std::string>& /*names*/, const TensorMap& rows) const override {
    const Findings findings = findings_of(rows);
    if (!set_.is_tiled()) set_.refuse_crowded(findings);
    set_.write(folder, findings);
  }

 private:
  const ObjectSet& set_;
};

class PictureWriter : public Writer {
 public:
  explicit PictureWriter(const ObjectSet& set) : set_(set) {}

  [[nodiscard]] std::vector<std::string> files() const override { return {"pictures"}; }

  void write(const fs::path& folder, const std::vector<std::string>& /*names*/, const TensorMap& rows) const override {
    fs::create_directories(folder / "pictures");
    set_.draw(folder / "pictures", findings_of(rows));
  }

 private:
  const ObjectSet& set_;
};

Task make_task(Config& config, const ObjectSet& set) {
  const Detector detector = config.detector->build({.classes = *config.data.classes,
                                                    .geometry = set.geometry(),
                                                    .largest_canvas = set.largest_canvas(),
                                                    .channels = config.pixels.intensity.input_channels()});

  const auto fuse_members = [&set](const std::vector<TensorMap>& members) {
    std::vector<Findings> found(members.size());
    std::ranges::transform(members, found.begin(), findings_of);
    return rows_of(fuse(found, set), set.geometry().size());
  };

  Task task{.model = detector.model,
            .objective = detector.objective,
            .scorer = std::make_shared<ObjectScorer>(detector.scorer, set),
            .writer = std::make_shared<DetectionWriter>(set),
            .illustrator = make_illustrator(config),
            .combine = fuse_members};
  if (set.is_tiled())
    task.scorer =
        std::make_shared<TiledScorer>(detector.scorer, dynamic_cast<const BoxSet&>(set), config.results.min_score);
  if (config.results.pictures > 0) task.picture_writer = std::make_shared<PictureWriter>(set);
  return task;
}

/// Which of the two kinds of steps apply is known only once the data has been seen.
AugmentSteps box_and_log_steps() {
  AugmentSteps steps = box_steps();
  std::ranges::copy(log_steps(), std::back_inserter(steps));
  return steps;
}

std::shared_ptr<ObjectSet> open_boxes(Config& config, const DataRequest& request) {
  config.augmentation.settle({"flip", "random_crop", "random_resize"});
  config.augmentation.require_only(box_steps(),
                                   "this step is for borehole logs; boxes take flip, random_crop and random_resize");
  return std::make_shared<BoxSet>(config, request);
}

std::shared_ptr<ObjectSet> open_logs(Config& config, const DataRequest& request) {
  config.augmentation.settle({"shift", "mirror", "roll", "brightness", "blur", "noise"});
  config.augmentation.require_only(log_steps(),
                                   "this step is for boxes; logs take shift, roll, mirror, brightness, blur and noise");
  return std::make_shared<LogSet>(config, request);
}

Json score_detection_files(const Scope& root, const fs::path& truth, const fs::path& predictions) {
  const ResultsConfig options(root["eval"]);
  root.ledger().check();

  if (lowercase(truth.extension().string()) == ".json") return score_coco_files(truth, predictions, options.min_score);
  return score_pick_files(truth, predictions, options.min_score);
}

Json describe_export(const Json& config) {
  const Json& data = config.at("data");
  Json facts = pick_keys(data, {"classes", "objects"});
  facts["preprocessing"] = pick_keys(data, {"image_size", "max_size"});
  facts["preprocessing"].update(describe_pixels(data));
  return facts;
}

}  // namespace

Config::Config(const Scope& root)
    : TaskConfig(root),
      augmentation(root, box_and_log_steps(),
                   "Steps applied to training samples, in order; [] for none. Boxes get flip, random_crop and "
                   "random_resize; logs get shift, mirror, roll, brightness, blur and noise.") {
  check_class_names(data.scope()["classes"], data.classes, 1);
  if (data.logs.patch_stride && *data.logs.patch_stride > data.logs.patch_rows)
    data.logs.scope()["patch_stride"].complain("over patch_rows, it would leave parts of the log out");
}

void Config::adopt(const Pretrained& weights) {
  weights.settle_normalisation(pixels.mean, pixels.std, pixels.intensity);
  detector->adopt(weights);
}

TaskData Config::open_data(const DataRequest& request) {
  if (!data.objects) {
    const bool logs = data.format == "auto" ? holds_logs(request.config.path[0]) : data.format == "borehole";
    data.objects.settle(logs ? "sinusoids" : "boxes");
  }
  const bool boxes = *data.objects == "boxes";
  if (data.format != "auto" && boxes == (data.format == "borehole"))
    data.scope()["format"].refuse(fmt::format("this model detects {}", *data.objects));

  const std::shared_ptr<ObjectSet> set = boxes ? open_boxes(*this, request) : open_logs(*this, request);
  return {set, [this, set] { return make_task(*this, *set); }};
}

TaskKind task_kind() {
  return {.name = "detection",
          .read = read_task_config<Config>,
          .defaults = {{"optimizer", {{"name", "adamw"}, {"lr", 1e-4}, {"weight_decay", 1e-4}}},
                       {"train", {{"duration", "50 epochs"}, {"batch_size", 8}, {"clip_norm", 0.1}}},
                       {"eval", {{"batch_size", 8}, {"save_predictions", "best"}}}},
          .data_keys = {.of_layout = {"format", "bbox", "microns_per_pixel"}},
          .describe_export = describe_export,
          .score_files = score_detection_files};
}

}  // namespace lockstep::detection
