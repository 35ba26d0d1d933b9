// The model of a task that predicts something about a whole image: a backbone, with the last layer that it was
// published with.
#pragma once

#include "data/images/whole_images.h"
#include "models/backbone.h"
#include "task/illustrator.h"
#include "task/model.h"

namespace lockstep {

/// The section `model`.
struct ImageModelConfig : Section {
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

 private:
  static Rule ways_to_draw() {
    return one_of(
        {"usual", "kaiming_normal", "kaiming_uniform", "xavier_normal", "xavier_uniform", "normal", "trunc_normal"});
  }
};

/// Settles the options that must suit these pretrained weights.
void adopt_image_weights(const Pretrained& weights, ImageModelConfig& config, PixelsConfig& pixels);

/// Builds the network, with an output for each of the `output_names`. Pretrained rows of the last layer are taken over
/// by these names.
Model make_image_model(ImageModelConfig& config, const WholeImagesConfig& images,
                       const std::vector<std::string>& output_names);

/// Draws a sample as the model sees it.
DrawSample draw_model_input(const PixelsConfig& pixels);

}  // namespace lockstep
