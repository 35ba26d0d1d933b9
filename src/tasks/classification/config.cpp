#include "tasks/classification/config.h"

#include <set>

#include "tasks/classification/classifier.h"
#include "tasks/classification/labelled_images.h"

namespace lockstep::classification {

Config::Config(const Scope& root) : TaskConfig(root) {
  for (const auto& [name, values] : {std::pair("mean", &data.mean), std::pair("std", &data.std)}) {
    if (*values && (*values)->size() != 1 && (*values)->size() != 3)
      data.scope()[name].complain("give one number, or three");
  }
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

std::unique_ptr<Dataset> Config::make_dataset(const DataRequest& request) {
  return std::make_unique<LabelledImages>(*this, request.device, request.seed, request.labelled);
}

std::unique_ptr<Task> Config::make_task() { return std::make_unique<Classifier>(*this); }

}  // namespace lockstep::classification
