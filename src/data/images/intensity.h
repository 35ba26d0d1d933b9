// The keys under `data` that say how an image file becomes the values that a model sees, for every image task.
//
// Ordinary 8-bit grey and RGB images stay bytes. All others keep their full depth and all their channels, as floats in
// which black is 0 and white is 1. A dataset takes these steps:
//
//   1. It decodes each image with `reading()`, and keeps its `traits_of`.
//   2. `examine` looks at them all, settles `data.scaling`, and says which images cannot be used.
//   3. `settle_levels` measures the training images.
//   4. From then on, `scale` gives the model's values of an image.
#pragma once

#include "data/data_request.h"
#include "data/images/image_traits.h"
#include "data/images/planes_config.h"
#include "data/images/scaling.h"

namespace lockstep {

/// Decodes one of a list of images, by its place in the list. Threads may call it at once.
using ReadImage = std::function<RawImage(int64_t)>;

/// For `lockstep export`: these options, from the section `data` of a resolved config.
Json describe_intensity(const Json& data);

class IntensityConfig : public Section {
 public:
  explicit IntensityConfig(const Scope& scope);

  /// Takes note of the section `data` of the run that pretrained weights come from.
  void adopt(const Json& data);

  /// See `DataRequest` for `legacy`.
  [[nodiscard]] ImageReading reading(bool legacy) const;

  /// Whether an array of 8-bit values in a wider type should be taken for the bytes that it holds.
  [[nodiscard]] bool may_narrow_arrays() const { return is_8_bit() || (!scaling && !has_levels()); }

  /// Settles the scaling and the channels, and refuses a set whose values the model cannot do justice to. Returns why
  /// each image cannot be used, which is empty if it can.
  std::vector<std::string> examine(const std::vector<ImageTraits>& images, const ReadImage& read,
                                   const DataRequest& request);

  /// Measures what is still open, on the training images.
  void settle_levels(const std::vector<ImageTraits>& images, const ReadImage& read, int64_t threads);

  /// Whether the images are bytes. It is false until that is settled.
  [[nodiscard]] bool is_8_bit() const { return scaling && *scaling == "8-bit"; }

  /// The channels of the model's input. A grey image is given to it as three.
  [[nodiscard]] int64_t input_channels() const;

  /// The pixels by whose hash an image is known: bytes in an 8-bit set, and otherwise its unscaled values.
  [[nodiscard]] Tensor hashed(const RawImage& image) const;

  /// Bytes [H, W, 1 or 3] in an 8-bit set, and otherwise floats [H, W, 1 or `input_channels`].
  [[nodiscard]] Tensor scale(const RawImage& image) const;

  /// For people to look at: bytes [H, W, 1 or 3].
  [[nodiscard]] Tensor shown(const RawImage& image) const;

  /// For the opening summary, such as "5 channels from 200 to 3000". It is empty for 8-bit files.
  [[nodiscard]] std::string in_words() const;

  PlanesConfig planes{scope()};
  Auto<std::string> scaling = automatic<std::string>(
      "scaling", one_of({"8-bit", "percentiles", "window", "per_image"}),
      "How values are scaled. By default 8-bit images stay as they are, and others get the percentiles of the training "
      "images, or a window if you give its levels.");
  Pair percentiles = ordered_pair("percentiles", {0.1, 99.9}, within(0, 100),
                                  "The percentiles of each channel that are black and white.");
  Auto<std::vector<double>> black_level = automatic<std::vector<double>>(
      "black_level", {}, "The value that is black in images of over 8 bits, for all channels or for each.");
  Auto<std::vector<double>> white_level =
      automatic<std::vector<double>>("white_level", {}, "The value that is white, such as 4095 for 12 bits.");
  std::optional<bool> dicom_window = optional<bool>(
      "dicom_window", {},
      "Apply the window that a DICOM file stores; by default to all but CT and PET, unless you give levels.");
  Auto<std::vector<std::string>> channel_names = automatic<std::vector<std::string>>(
      "channel_names", {},
      "A name for each channel of images that are not 8-bit grey or RGB; the files' own, or numbers.");
  Auto<Pair> trained_spans =
      automatic<Pair>("trained_spans", at_least(0),
                      "The least and the greatest range of values in a training image. A record, not a choice.");
  bool any_brightness =
      option("any_brightness", false, {},
             "Let a model take images whose values have quite another range than those that it was trained on.",
             OnResume::kAllow);

 private:
  [[nodiscard]] bool has_levels() const { return black_level || white_level; }
  [[nodiscard]] std::string choose_scaling(const std::vector<ImageTraits>& images) const;
  void examine_for_8_bits(const std::vector<ImageTraits>& images, const DataRequest& request);
  void settle_channels(const std::vector<ImageTraits>& images, const ReadImage& read);
  void settle_window(const std::vector<ImageTraits>& images);
  void check_levels() const;
  void refuse_other_brightness(const std::vector<ImageTraits>& images) const;
  [[nodiscard]] std::string problem_of(const ImageTraits& image, ImageTraits::Type usual) const;
  [[nodiscard]] std::string problem_of_channels(const std::vector<std::string>& names) const;

  bool continues_an_8_bit_run_ = false;
  std::vector<std::string> channels_of_weights_;  // Of the run that pretrained weights come from.
};

/// Makes `data.mean` and `data.std` suit a model with so many channels. Those of pretrained weights are averaged if
/// they do not, and the user's are refused.
void fit_normalisation(const Scope& data, Auto<std::vector<double>>& mean, Auto<std::vector<double>>& std,
                       int64_t channels);

}  // namespace lockstep
