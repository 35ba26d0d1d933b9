// Reads the pixels of an image, an array or a slide, for training and for prediction, and scales them for the model.
#pragma once

#include "formats/arrays.h"
#include "formats/slide.h"
#include "masks/config.h"
#include "masks/label_map.h"

namespace lockstep::masks {

class ImageReader {
 public:
  /// `intensity` must outlive it. See `DataRequest` for `legacy`.
  ImageReader(const IntensityConfig& intensity, bool legacy) : intensity_(&intensity), legacy_(legacy) {}

  [[nodiscard]] bool is_legacy() const { return legacy_; }

  [[nodiscard]] bool scales_each_image() const { return intensity_->scaling && *intensity_->scaling == "per_image"; }
  [[nodiscard]] bool chooses_channels() const { return !intensity_->planes.channels.empty(); }

  /// A reader that keeps all channels, and applies no DICOM window.
  [[nodiscard]] ImageReader for_measuring() const;

  /// Opens a file if it is to be read as a slide. Refuses one that only has a slide's ending.
  [[nodiscard]] std::optional<Slide> open_slide(const File& file) const;

  /// Opens a file if it is an array of many images, along its first axis.
  [[nodiscard]] std::optional<NpyRows> open_stack(const File& file) const;

  [[nodiscard]] RawImage read(const File& file) const;
  [[nodiscard]] RawImage read(const NpyRows& stack, int64_t row) const;

  /// A `window` of a slide that has been made `shrink` times smaller, with every `coarser`-th pixel.
  [[nodiscard]] RawImage read(const Slide& slide, const Window& window, double shrink, int64_t coarser = 1) const;

  /// As `identify_planes` (formats/image/image.h). A slide is too large for that, and has no such hash.
  [[nodiscard]] std::optional<uint64_t> identify(const File& file) const;
  [[nodiscard]] std::optional<uint64_t> identify(const NpyRows& stack, int64_t row) const;

  /// That hash, or else that of its pixels, for a file of which only parts may be used. A large slide is known by the
  /// two ends of its file.
  [[nodiscard]] uint64_t identify_whole(const File& file) const;

  /// [H, W, channels] as the model takes them: bytes, or floats with black at 0 and white at 1.
  [[nodiscard]] Tensor scale(const RawImage& image) const;

  /// The pixels by whose hash an image is known. They do not depend on levels that are yet to be measured.
  [[nodiscard]] Tensor hashed(const RawImage& image) const;

 private:
  [[nodiscard]] ImageReading reading() const;

  const IntensityConfig* intensity_;
  bool legacy_;
  bool is_for_measuring_ = false;
};

/// The side of an image that is made `shrink` times smaller.
inline int64_t shrunk(int64_t side, double shrink) {
  return std::max<int64_t>(1, std::llround(static_cast<double>(side) / shrink));
}

/// Makes pixels [H, W, C] that much smaller. They keep their type.
Tensor shrunk(const Tensor& pixels, double shrink);

}  // namespace lockstep::masks
