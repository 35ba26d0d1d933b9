#include "tasks/image_regression/task.h"

#include "core/text.h"
#include "data/images/image_tables.h"
#include "data/number_targets.h"
#include "data/target_checks.h"
#include "heads/head_task.h"
#include "heads/image_model.h"
#include "heads/label_judges.h"
#include "heads/regression.h"

namespace lockstep::image_regression {
namespace {

struct TargetsConfig : Section {
  using Section::Section;

  Auto<std::vector<std::string>> names = automatic<std::vector<std::string>>(
      "targets", {}, "The columns to predict; all columns of numbers, if the table has no other ones.");
  TargetScaling scaling{scope()};
};

struct LossConfig : Section {
  using Section::Section;

  std::string name =
      option<std::string>("name", "mse", one_of({"mse", "l1", kModuleChoice}), "The loss, on standardised targets.");
  OwnLoss own{scope()};
};

struct Config : TaskConfig {
  using TaskConfig::TaskConfig;

  [[nodiscard]] std::string default_weights() const override { return model.backbone->default_weights(); }
  void adopt(const Pretrained& weights) override { adopt_image_weights(weights, model, images.pixels); }
  TaskData open_data(const DataRequest& request) override;

  TargetsConfig targets{scope()["data"]};
  ImageModelConfig model{scope()["model"]};
  WholeImagesConfig images{scope(),
                           "Steps applied to training images. None by default, since a crop can change the answer."};
  LossConfig loss{scope()["loss"]};
};

/// A batch has standardised "labels", and the samples' numbers as "id".
class MeasuredImages : public WholeImages {
 public:
  MeasuredImages(Config& config, const DataRequest& request)
      : WholeImages(config.images, request), values(config.targets.names), targets_(config.targets) {}

  Listing list(const fs::path& root) override { return list_images_with_numbers(root, request, images, values); }

  void settle(const Splits& splits, const SampleIds& /*offered*/) override {
    settle_images(splits);
    if (splits[Split::kTrain].empty()) return;

    const Tensor in_training = values.of(splits[Split::kTrain]);
    require_learnable_targets(in_training, *targets_.names);
    targets_.scaling.settle(in_training);
    has_gaps = in_training.isnan().any().item<bool>();
  }

  [[nodiscard]] Json describe() const override { return {{"targets", *targets_.names}}; }
  [[nodiscard]] Json totals(const SampleIds& ids) const override {
    return {{"labels", values.of(ids).isfinite().sum().item<int64_t>()}};
  }
  [[nodiscard]] std::string summary() const override {
    return fmt::format("{}; predicting {}", size_in_words(), list_some(*targets_.names, 12));
  }
  [[nodiscard]] std::vector<std::string> unscorable(const SampleIds& ids) const override {
    return targets_without_values(values.of(ids), *targets_.names);
  }
  void check_scorable(const std::string& metric, Split split, const SampleIds& ids) const override {
    require_scorable_targets(values.of(ids), metric, split);
  }
  [[nodiscard]] std::string label_in_words(int64_t id) const override {
    const Tensor row = values.of(SampleIds{id})[0];
    std::vector<std::string> words;
    for (int64_t k = 0; k < row.size(0); ++k) {
      const auto value = row[k].item<double>();
      if (!std::isnan(value)) words.push_back(fmt::format("{} {}", targets_.names->at(k), value));
    }
    return fmt::format("{}", fmt::join(words, ", "));
  }

  NumberTargets values;
  bool has_gaps = false;  ///< Whether any training value is missing.

 private:
  [[nodiscard]] std::string labels_as_text(int64_t id) const override { return values.as_text(id); }
  [[nodiscard]] TensorMap load_labels(const Pick& pick) const override {
    return {{"labels", targets_.scaling.standardise(values.of(pick.ids))}, {"id", at::tensor(pick.ids)}};
  }

  TargetsConfig& targets_;
};

Task make_task(Config& config, const MeasuredImages& data, const DataRequest& request) {
  const std::vector<std::string>& names = *config.targets.names;
  config.loss.own.open(std::ssize(names), /*labels=*/false);
  const auto head =
      std::make_shared<RegressionHead>(HeadLoss{config.loss.name, config.loss.own},
                                       TargetNames{names, request.config.unscored_names()}, config.targets.scaling);

  Task task = make_head_task(make_image_model(config.model, config.images, names), head,
                             {.labels_may_be_missing = data.has_gaps,
                              .truth_of = [&data](const TensorMap& batch) { return data.values.of(batch.at("id")); },
                              .draw_sample = draw_model_input(config.images.pixels)});

  task.label_judge = judge_regression(names, [&config, &data](const SampleIds& ids) {
    return config.targets.scaling.standardise(data.values.of(ids));
  });
  return task;
}

TaskData Config::open_data(const DataRequest& request) {
  const auto dataset = std::make_shared<MeasuredImages>(*this, request);
  return {dataset, [this, dataset, request] { return make_task(*this, *dataset, request); }};
}

Json describe_export(const Json& config) {
  const Json& data = config.at("data");
  Json preprocessing = WholeImagesConfig::describe_preprocessing(data);
  preprocessing.update(pick_keys(data, {"target_mean", "target_std"}));
  return {{"targets", data.at("targets")}, {"preprocessing", preprocessing}};
}

}  // namespace

TaskKind task_kind() {
  return {.name = "image_regression",
          .read = read_task_config<Config>,
          .defaults = {{"optimizer", {{"name", "adamw"}}}},
          .data_keys = {.of_targets = {"targets"}},
          .describe_export = describe_export};
}

}  // namespace lockstep::image_regression
