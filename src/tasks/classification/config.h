// Image classification, with one class or several labels an image.
#pragma once

#include "data/images/augment.h"
#include "data/images/pixels.h"
#include "models/backbone.h"
#include "models/script/own_loss.h"
#include "task/task.h"
#include "tasks/classification/images_config.h"

namespace lockstep::classification {

struct ModelConfig : Section {
  using Section::Section;

  std::unique_ptr<BackboneConfig> backbone = read_backbone(scope(), "", "The network.");
  double dropout = option("dropout", 0.0, share(), "Share of the pooled features dropped in training.");
  bool frozen_norms = option("frozen_norms", false, {}, "Keep the batch norms constant.");
  int64_t frozen_stages = option<int64_t>("frozen_stages", 0, within(0, 4),
                                          "How many of the first stages never train; with 4, only the head does.");
  Span frozen_for = option("frozen_for", Span::steps(0), length(), "How long only the last layer trains at the start.");
  bool recompute =
      option("recompute", false, {},
             "Activation checkpointing: run each block again in the backward pass, to save memory.", OnResume::kNotice);
  std::string conv_init = option<std::string>("conv_init", "usual", ways_to_draw(),
                                              "How the convolutions' first weights are drawn, as in torch.nn.init.");
  std::string linear_init = option<std::string>("linear_init", "usual", ways_to_draw(), "The same for linear layers.");
  double conv_init_std = option("conv_init_std", 0.02, above(0), "The deviation for normal and trunc_normal.");
  double linear_init_std = option("linear_init_std", 0.02, above(0), "The same for linear layers.");

  /// Draws the weights of `model` again, where `conv_init` and `linear_init` say so.
  void redraw(torch::nn::Module& model) const;

 private:
  static Rule ways_to_draw() {
    return one_of(
        {"usual", "kaiming_normal", "kaiming_uniform", "xavier_normal", "xavier_uniform", "normal", "trunc_normal"});
  }
};

struct LossConfig : Section {
  using Section::Section;

  /// Fills in `weights`: `class_weights`, or with `balanced` these, or their product.
  void settle_weights(const std::vector<double>& balancing);

  Auto<std::string> name =
      automatic<std::string>("name", one_of({"cross_entropy", "bce", kScriptChoice}),
                             "The loss: cross_entropy for one class an image, bce for several labels, or your own.");
  OwnLoss own{scope()};
  double label_smoothing =
      option("label_smoothing", 0.0, share(), "Share of the target spread over all classes, in training only.");
  bool balanced = option("balanced", false, {}, "Weigh the classes against their counts in the training split.");
  std::vector<double> class_weights = option<std::vector<double>>(
      "class_weights", {}, at_least(0),
      "What each class counts for in training, or with several labels each one's positives.");

  std::vector<double> weights;  ///< Empty if all are 1.
};

struct Config : TaskConfig {
  explicit Config(const Scope& root);

  [[nodiscard]] std::vector<Metric> metrics() const override;
  [[nodiscard]] std::string usual_weights() const override { return model.backbone->usual_weights(); }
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
                            "random_resized_crop and flip; smaller ones padded_crop and, unless grey, flip.")
                           .or_automatic();
  Augmentation augmentation = read_augmentation(augment_list);
  LossConfig loss{scope()["loss"]};
  at::Device device = at::kCPU;
  const DataConfig* shared = nullptr;  ///< Once the dataset has been made.
};

}  // namespace lockstep::classification
