// The `data` keys of every task that reads images: how pixels are normalised, and where they are kept.
#pragma once

#include "core/config/section.h"
#include "data/data_request.h"
#include "data/images/image_set.h"

namespace lockstep {

/// Complains of a given `mean` or `std` that has no number.
void check_channel_counts(const Scope& data, const Auto<std::vector<double>>& mean,
                          const Auto<std::vector<double>>& std);

/// For `lockstep export`: how the pixels are scaled, from the section `data` of a resolved config.
Json describe_pixels(const Json& data);

struct PixelsConfig : Section {
  explicit PixelsConfig(const Scope& scope);

  /// Surveys the images, and refuses those whose size the model cannot do justice to. `own` is as in `DataRequest`.
  std::vector<Inspection> inspect(ImageSet& images, const SampleIds& ids, bool own, int64_t threads);

  /// That refusal alone, for an image of other data.
  void refuse_other_size(const ImageSet& images, int64_t id) const;

  /// Measures whatever is still open, on the training split.
  void settle(ImageSet& images, const Splits& splits, const DataRequest& request);

  [[nodiscard]] Normaliser normaliser(at::Device device) const;

  /// A normalised image [channels, H, W] on the host, as RGB [3, H, W] from 0 to 1.
  [[nodiscard]] Tensor undo(const Tensor& image) const {
    return composite_rgb(image * at::tensor(*std).view({-1, 1, 1}) + at::tensor(*mean).view({-1, 1, 1}));
  }

  /// See `Dataset::place`.
  void place(ImageSet& images, const SampleIds& ids, at::Device device, int64_t threads) const;

  Auto<std::vector<double>> mean = automatic<std::vector<double>>(
      "mean", {},
      "Subtracted from each channel, in 0..1; that of the pretrained weights, or measured on the training split.");
  Auto<std::vector<double>> std =
      automatic<std::vector<double>>("std", above(0), "What they are then divided by; found likewise.");
  IntensityConfig intensity{scope()};
  Auto<Pair> trained_sides =
      automatic<Pair>("trained_sides", above(0),
                      "The least and the greatest short side of the training images. A record, not a choice.");
  bool any_size = option("any_size", false, {},
                         "Let a model take images of quite another size or shape than those that it was trained on.",
                         OnResume::kAllow);
  Auto<bool> resident = automatic<bool>(
      "resident", {}, "Decode once and keep the images on the device; if they fit in a quarter of its memory.",
      OnResume::kNotice);
};

}  // namespace lockstep
