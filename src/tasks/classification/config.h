// The options of image classification, in which each image has one class or several labels.
#pragma once

#include "heads/image_model.h"
#include "heads/one_class.h"
#include "heads/several_labels.h"
#include "task/task_config.h"
#include "tasks/classification/images_config.h"

namespace lockstep::classification {

struct LossConfig : Section {
  using Section::Section;

  Auto<std::string> name =
      automatic<std::string>("name", one_of({"cross_entropy", "bce", kModuleChoice}),
                             "The loss: cross_entropy for one class per image, bce for several labels, or your own.");
  OwnLoss own{scope()};
  double label_smoothing =
      option("label_smoothing", 0.0, share(), "Share of the target spread over all classes, in training only.");
  bool balanced = option("balanced", false, {}, "Weigh the classes against their counts in the training split.");
  std::vector<double> class_weights = option<std::vector<double>>(
      "class_weights", {}, at_least(0),
      "What each class counts for in training, or with several labels each one's positives.");
};

struct Config : TaskConfig {
  explicit Config(const Scope& root);

  [[nodiscard]] std::string default_weights() const override { return model.backbone->default_weights(); }
  void adopt(const Pretrained& weights) override { adopt_image_weights(weights, model, images.pixels); }
  TaskData open_data(const DataRequest& request) override;

  ImagesConfig data{scope()["data"]};
  ImageModelConfig model{scope()["model"]};
  WholeImagesConfig images{scope(),
                           "Steps applied to training images, in order; [] for none. Images over 64 pixels get "
                           "random_resized_crop and flip; smaller ones padded_crop and, unless grey, flip."};
  LossConfig loss{scope()["loss"]};
  LabelAccuracyConfig accuracy{scope()["eval"]};
  ClassScoresConfig class_scores{scope()["eval"]};
};

}  // namespace lockstep::classification
