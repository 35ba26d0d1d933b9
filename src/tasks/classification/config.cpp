#include "tasks/classification/config.h"

#include <set>

#include "tasks/classification/classifier.h"
#include "tasks/classification/labelled_images.h"

namespace lockstep::classification {

Config::Config(const Scope& root) : TaskConfig(root) {
  if (data.classes &&
      std::set(data.classes->begin(), data.classes->end()).size() < std::max<size_t>(2, data.classes->size())) {
    data.scope()["classes"].complain("give at least two names, each once");
  }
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
  return std::make_unique<LabelledImages>(*this, request.device, request.seed, request.labelled);
}

std::unique_ptr<Task> Config::make_task() { return std::make_unique<Classifier>(*this); }

}  // namespace lockstep::classification
