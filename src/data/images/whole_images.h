// The base of a dataset in which each sample is one whole image, resized to the model's input. It does all the work on
// the pixels, and a subclass adds the labels. Classification and image regression build on it.
#pragma once

#include "data/augment/augmentation.h"
#include "data/images/input_config.h"
#include "data/images/pixels.h"

namespace lockstep {

/// The view without augmentation. It shows the centre of the image: `fraction` of the widest part that has the canvas's
/// shape.
View centre_view(const ImageFacts& image, Canvas canvas, double fraction);

struct WholeImagesConfig {
  /// `augment_doc` says which augmentation the task has by default.
  WholeImagesConfig(const Scope& root, const char* augment_doc);

  /// For `lockstep export`: how an image becomes the model's input, from the section `data` of a resolved config.
  static Json describe_preprocessing(const Json& data);

  InputConfig input;
  PixelsConfig pixels;
  Augmentation augmentation;
};

/// A prepared batch has:
/// - "images" [N, channels, H, W], normalised;
/// - what `load_labels` gives, unless the set is unlabelled;
/// - with mixup or cutmix, "own_share": how much each image's own label counts against that of the image before it.
class WholeImages : public Dataset {
 public:
  WholeImages(WholeImagesConfig& config, const DataRequest& request)
      : request(request), images(config.pixels.intensity, request), config_(config) {}

  std::vector<Inspection> inspect(const SampleIds& ids, int64_t threads) final;
  [[nodiscard]] Tensor whole_image(int64_t id) const final { return images.whole(id); }
  [[nodiscard]] BatchShapes batch_shapes() const final;
  void place(const SampleIds& ids, int64_t threads) final;
  [[nodiscard]] TensorMap load(const Pick& pick) const final;
  [[nodiscard]] TensorMap prepare(const TensorMap& loaded) const final;

 protected:
  /// A subclass's `settle` calls this. It settles the input size, the augmentation and the normalisation.
  void settle_images(const Splits& splits);

  /// Such as "224 px", for the opening summary.
  [[nodiscard]] std::string size_in_words() const;

  DataRequest request;
  ImageSet images;  ///< A subclass's `list` adds each sample's image.

 private:
  /// A sample's labels as text. They go into the hash by which a resumed run knows that its data is the same.
  [[nodiscard]] virtual std::string labels_as_text(int64_t id) const = 0;

  /// The tensors that a batch has beside its images, with "labels" among them.
  [[nodiscard]] virtual TensorMap load_labels(const Pick& pick) const = 0;

  /// The steps that apply if the config names none, for an input of this size.
  [[nodiscard]] virtual Json default_augmentation(Canvas /*canvas*/, bool /*grey*/) const { return Json::array(); }

  WholeImagesConfig& config_;
  std::vector<Canvas> training_canvases_;
  Normaliser normalise_;
};

}  // namespace lockstep
