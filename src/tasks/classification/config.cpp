#include "tasks/classification/config.h"

#include <cmath>
#include <numbers>

#include "data/class_names.h"
#include "tasks/classification/classifier.h"
#include "tasks/classification/labelled_images.h"

namespace lockstep::classification {

void ModelConfig::redraw(torch::nn::Module& model) const {
  for (const auto& entry : model.named_parameters()) {
    const Tensor weight = entry.value().detach();
    const std::string& way = weight.dim() == 2 ? linear_init : conv_init;
    if (way == "usual" || weight.dim() < 2 || !entry.key().ends_with(".weight")) continue;
    const auto in = static_cast<double>(weight[0].numel()), out = static_cast<double>(weight.select(1, 0).numel());
    double deviation = weight.dim() == 2 ? linear_init_std : conv_init_std;
    if (way.starts_with("kaiming")) deviation = std::sqrt(2 / out);
    if (way.starts_with("xavier")) deviation = std::sqrt(2 / (in + out));
    if (way.ends_with("uniform")) {
      weight.uniform_(-std::numbers::sqrt3 * deviation, std::numbers::sqrt3 * deviation);
    } else if (way == "trunc_normal") {  // Cut off at -2 and 2, by the inverse of the distribution function.
      const double unit = std::numbers::sqrt2 * deviation, reach = std::min(std::erf(2 / unit), 1 - 1e-7);
      weight.uniform_(-reach, reach).erfinv_().mul_(unit);
    } else {
      weight.normal_(0, deviation);
    }
  }
}

void LossConfig::settle_weights(const std::vector<double>& balancing) {
  if (!class_weights.empty() && class_weights.size() != balancing.size())
    scope()["class_weights"].refuse(fmt::format("give a weight for each of the {} classes", balancing.size()));
  weights = balanced ? balancing : class_weights;
  for (size_t k = 0; balanced && k < class_weights.size(); ++k) weights[k] *= class_weights[k];
}

Config::Config(const Scope& root) : TaskConfig(root) { check_class_names(data.scope()["classes"], data.classes, 1); }

std::vector<Metric> Config::metrics() const {
  if (*data.multi_label) return {{"roc_auc", true}, {"average_precision", true}, {"accuracy", true}, {"loss", false}};
  return {{"accuracy", true}, {"top5_accuracy", true}, {"loss", false}};
}

void Config::settle_augmentation(const Json& steps) {
  if (augment_list.given().kind != Value::Kind::kNull) return;
  augment_list = augment_list.or_automatic(to_value(steps, "the default"));
  augmentation = read_augmentation(augment_list);
}

void Config::adopt(const Pretrained& weights) {
  pixels.mean.settle(weights.mean);
  pixels.std.settle(weights.deviation);
  model.backbone->adopt(weights.tensors);
}

std::unique_ptr<Dataset> Config::make_dataset(const DataRequest& request) {
  device = request.device;
  shared = &request.config;
  return std::make_unique<LabelledImages>(*this, request);
}

std::unique_ptr<Task> Config::make_task() {
  const std::string fitting = *data.multi_label ? "bce" : "cross_entropy";
  if (loss.own && (loss.label_smoothing > 0 || !loss.weights.empty()))
    loss.name.refuse("smoothing and class weights would have no effect on your own loss; put them in the module");
  loss.own.open(std::ssize(*data.classes), !*data.multi_label);
  if (loss.name.settle(fitting) != fitting && !loss.own)
    loss.name.refuse(fmt::format("with data.multi_label {}, it is {}", *data.multi_label, fitting));
  if (*data.multi_label) return std::make_unique<Tagger>(*this);
  return std::make_unique<Classifier>(*this);
}

}  // namespace lockstep::classification
