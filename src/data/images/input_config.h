// The keys under `data` that give the size of a model's input, for tasks that resize every image to the same one.
#pragma once

#include "core/config/section.h"
#include "kernels/crop_geometry.h"

namespace lockstep {

/// CVNets' variable-batch sampler: smaller images make larger batches.
struct MultiScaleConfig : Section {
  explicit MultiScaleConfig(const Scope& scope);

  /// The sizes to train at, in ascending order; only `base` if there is no range.
  [[nodiscard]] std::vector<Canvas> canvases(Canvas base) const;

  /// How many images of `canvas` take the memory of `samples` of the `base` size.
  static int64_t batch_at(Canvas canvas, Canvas base, int64_t samples);

  std::optional<Pair> range =
      optional<Pair>("range", within(1, 4000), "Train at several sizes, from this least side to this greatest.");
  std::optional<Pair> width_range =
      optional<Pair>("width_range", within(1, 4000), "The same for the width, if it differs from the height.");
  int64_t count = option<int64_t>("count", 5, within(2, 64), "Evenly spaced sizes; data.image_size is added to them.");
  int64_t multiple = option<int64_t>("multiple", 32, within(1, 512), "What each side is rounded to a multiple of.");
};

struct InputConfig : Section {
  explicit InputConfig(const Scope& scope);

  /// The size that images are evaluated at.
  [[nodiscard]] Canvas canvas() const { return {*image_size, *image_width}; }

  /// The sizes that they are trained at, in ascending order.
  [[nodiscard]] std::vector<Canvas> training_canvases() const { return multi_scale.canvases(canvas()); }

  Auto<int64_t> image_size =
      automatic<int64_t>("image_size", within(1, 4000),
                         "Height of what the model sees; the median short side of the training images, up to 224.");
  Auto<int64_t> image_width =
      automatic<int64_t>("image_width", within(1, 4000),
                         "Its width; the same as the height, unless the training images are long and narrow.");
  Auto<double> shown_share =
      automatic<double>("shown_share", within(0, 1),
                        "The share of a typical training image that has the input's shape. A record, not a choice.");
  Auto<double> crop_fraction =
      automatic<double>("crop_fraction", within(0.01, 1),
                        "Share of the short side in the central crop; 0.875 with random_resized_crop, else 1.");
  MultiScaleConfig multi_scale{scope()["multi_scale"]};
};

}  // namespace lockstep
