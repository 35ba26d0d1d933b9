// Single-label image classification.
#pragma once

#include "data/images/augment.h"
#include "data/images/pixels.h"
#include "models/backbone.h"
#include "train/task.h"

namespace lockstep::classification {

struct ImagesConfig : Section {
  using Section::Section;

  std::string format = option<std::string>("format", "auto", one_of({"auto", "folders", "idx", "cifar", "npy"}),
                                           "The layout of the data, if it is not to be recognised.", OnResume::kAllow);
  Auto<std::vector<std::string>> classes = automatic<std::vector<std::string>>(
      "classes", {},
      "The class names, in the order of the model's outputs. They also name the labels 0, 1, ... of arrays.");
  Auto<int64_t> image_size = automatic<int64_t>(
      "image_size", within(1, 4000),
      "Side of the square that the model sees; the median short side of the training images, up to 224.");
  Auto<double> crop_fraction =
      automatic<double>("crop_fraction", within(0.01, 1),
                        "Share of the short side in the central crop; 0.875 with random_resized_crop, else 1.");
};

struct ModelConfig : Section {
  using Section::Section;

  std::unique_ptr<BackboneConfig> backbone = read_kind(scope(), backbones(), "", "The network.");
  double dropout = option("dropout", 0.0, share(), "Share of the pooled features dropped in training.");
};

struct LossConfig : Section {
  using Section::Section;

  std::string name = option<std::string>("name", "cross_entropy", one_of({"cross_entropy"}), "The loss.");
  double label_smoothing =
      option("label_smoothing", 0.0, share(), "Share of the target spread over all classes, in training only.");
};

struct Config : TaskConfig {
  explicit Config(const Scope& root);

  [[nodiscard]] std::vector<Metric> metrics() const override {
    return {{"accuracy", true}, {"top5_accuracy", true}, {"loss", false}};
  }
  [[nodiscard]] std::string usual_weights() const override { return model.backbone->usual_weights; }
  void adopt(const Pretrained& weights) override;
  std::unique_ptr<Dataset> make_dataset(const DataRequest& request) override;
  std::unique_ptr<Task> make_task() override;

  /// Chooses the augmentation, unless the config has.
  void settle_augmentation(const Json& steps);

  ImagesConfig data{scope()["data"]};
  PixelsConfig pixels{scope()["data"]};
  ModelConfig model{scope()["model"]};
  Scope augment_list = list("augment", "auto",
                            "Steps applied to training images, in order; [] for none. Images over 64 pixels get "
                            "random_resized_crop and flip; "
                            "smaller ones padded_crop and, unless grey, flip.")
                           .or_automatic();
  Augmentation augmentation = read_augmentation(augment_list);
  LossConfig loss{scope()["loss"]};
};

}  // namespace lockstep::classification
