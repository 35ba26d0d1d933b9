// The `data` keys of image classification.
#pragma once

#include "core/config/section.h"
#include "kernels/crop_geometry.h"

namespace lockstep::classification {

/// CVNets' variable-batch sampler: smaller images make larger batches.
struct MultiScaleConfig : Section {
  explicit MultiScaleConfig(const Scope& scope);

  /// The sizes to train at, in ascending order; only `usual` if there is no range.
  [[nodiscard]] std::vector<Canvas> canvases(Canvas usual) const;

  /// How many images of `canvas` take the memory of `samples` of the `usual` size.
  static int64_t batch_at(Canvas canvas, Canvas usual, int64_t samples);

  std::optional<Pair> range =
      optional<Pair>("range", within(1, 4000), "Train at several sizes, from this least side to this greatest.");
  std::optional<Pair> width_range =
      optional<Pair>("width_range", within(1, 4000), "The same for the width, if it differs from the height.");
  int64_t count = option<int64_t>("count", 5, within(2, 64), "Evenly spaced sizes; data.image_size is added to them.");
  int64_t multiple = option<int64_t>("multiple", 32, within(1, 512), "What each side is rounded to a multiple of.");
};

struct ImagesConfig : Section {
  explicit ImagesConfig(const Scope& scope);

  [[nodiscard]] Canvas canvas() const { return {*image_size, *image_width}; }

  std::string format = option<std::string>(
      "format", "auto", one_of({"auto", "folders", "table", "tar", "lmdb", "tfrecords", "idx", "cifar", "npy"}),
      "The layout of the data, if it is not to be recognised.", OnResume::kAllow);
  Auto<std::vector<std::string>> classes = automatic<std::vector<std::string>>(
      "classes", {},
      "The names of the classes or labels, in the order of the model's outputs. They also name the classes 0, 1, ...");
  Auto<bool> multi_label =
      automatic<bool>("multi_label", {}, "Whether an image may have several labels, or none; told from the table.");
  std::vector<std::string> label_columns = option<std::vector<std::string>>(
      "label_columns", {}, {},
      "A table's columns of labels; by default 'label', or else all that hold 1, 0, -1 and blanks.");
  std::string uncertain = option<std::string>("uncertain", "mask", one_of({"mask", "yes", "no"}),
                                              "What a label of -1 counts as in training; it is never scored.");
  std::string merge = option<std::string>(
      "merge", "common", one_of({"common", "all"}),
      "Of tables with different labels, keep those that all have, or all with the missing ones masked.");
  std::vector<std::string> views = option<std::vector<std::string>>(
      "views", {"PA", "AP"}, {}, "If a table has a column of radiographic views, the ones to keep; [] for all.");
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

}  // namespace lockstep::classification
