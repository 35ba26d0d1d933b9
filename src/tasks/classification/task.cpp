#include "tasks/classification/task.h"

#include "data/class_names.h"
#include "heads/head_task.h"
#include "heads/label_judges.h"
#include "tasks/classification/labelled_images.h"

namespace lockstep::classification {
namespace {

/// What each class counts for in training: `class_weights`, the `balancing` ones, or their product. Empty if all are 1,
/// and for data that is not trained on.
std::vector<double> choose_class_weights(const LossConfig& loss, const std::vector<double>& balancing) {
  if (balancing.empty()) return {};
  if (!loss.class_weights.empty() && loss.class_weights.size() != balancing.size())
    loss.scope()["class_weights"].refuse(fmt::format("give a weight for each of the {} classes", balancing.size()));
  if (!loss.balanced) return loss.class_weights;

  std::vector<double> weights = balancing;
  for (size_t k = 0; k < loss.class_weights.size(); ++k) weights[k] *= loss.class_weights[k];
  return weights;
}

HeadLoss settle_loss(Config& config, const LabelledImages& images, at::Device device) {
  LossConfig& loss = config.loss;
  const bool multi_label = *config.data.multi_label;
  const std::vector<double> weights = choose_class_weights(loss, images.balancing_weights());

  if (loss.own && (loss.label_smoothing > 0 || !weights.empty()))
    loss.name.refuse("smoothing and class weights would have no effect on your own loss; put them in the module");
  loss.own.open(std::ssize(*config.data.classes), /*labels=*/!multi_label);

  const std::string fitting = multi_label ? "bce" : "cross_entropy";
  if (loss.name.settle(fitting) != fitting && !loss.own)
    loss.name.refuse(fmt::format("with data.multi_label {}, it is {}", multi_label, fitting));

  return {.name = *loss.name,
          .own = loss.own,
          .label_smoothing = loss.label_smoothing,
          .class_weights = weights.empty() ? Tensor() : at::tensor(weights, at::kDouble).to(device)};
}

std::shared_ptr<const Head> make_head(Config& config, const HeadLoss& loss, bool imbalanced,
                                      const DataRequest& request) {
  const std::vector<std::string>& classes = *config.data.classes;
  if (!*config.data.multi_label) {
    const OneClassHead::Options options{.classes = classes, .scores_top5 = true, .imbalanced = imbalanced};
    return std::make_shared<OneClassHead>(loss, options, config.class_scores);
  }
  config.class_scores.refuse_positive_class("each label is positive where it is present");

  const SeveralLabelsHead::Options options{.labels = {classes, request.config.unscored_names()},
                                           .micro_accuracy = config.accuracy.settle_is_micro(),
                                           .lists_by_label = true};
  return std::make_shared<SeveralLabelsHead>(loss, options);
}

Task make_task(Config& config, const LabelledImages& images, const DataRequest& request) {
  const std::shared_ptr<const Head> head =
      make_head(config, settle_loss(config, images, request.device), images.imbalanced(), request);
  Task task = make_head_task(make_image_model(config.model, config.images, *config.data.classes), head,
                             {.labels_may_be_missing = *config.data.multi_label,
                              .logs_accuracy = true,
                              .draw_sample = draw_model_input(config.images.pixels)});

  const auto make_judge = *config.data.multi_label ? judge_several_labels : judge_one_class;
  task.label_judge =
      make_judge(*config.data.classes, [&images](const SampleIds& ids) { return images.labels_of(ids); });
  return task;
}

Json describe_export(const Json& config) {
  Json facts = pick_keys(config.at("data"), {"classes", "multi_label"});
  facts["preprocessing"] = WholeImagesConfig::describe_preprocessing(config.at("data"));
  return facts;
}

}  // namespace

Config::Config(const Scope& root) : TaskConfig(root) { check_class_names(data.scope()["classes"], data.classes, 1); }

TaskData Config::open_data(const DataRequest& request) {
  const auto dataset = std::make_shared<LabelledImages>(*this, request);
  return {dataset, [this, dataset, request] { return make_task(*this, *dataset, request); }};
}

TaskKind task_kind() {
  return {.name = "classification",
          .read = read_task_config<Config>,
          .data_keys = {.of_layout = {"format"}},
          .describe_export = describe_export};
}

}  // namespace lockstep::classification
