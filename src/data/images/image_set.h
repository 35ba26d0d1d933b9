// Images of any sizes, from files or arrays: surveyed once, then cropped into batches.
#pragma once

#include <fmt/format.h>

#include <array>
#include <functional>
#include <string>
#include <vector>

#include "data/dataset.h"
#include "formats/file_tree.h"
#include "formats/image/image.h"
#include "kernels/crop.h"

namespace lockstep {

/// An image file, or one row of an array.
struct ImageSource {
  File file;
  Tensor array;  ///< Bytes [count, height, width, 1 or 3]; undefined for a file.
  int64_t row = 0;
  Depth depth;  ///< Of the array, before it was turned into bytes.

  /// Bytes [height, width, 1 or 3].
  [[nodiscard]] Tensor decode(const ImageReading& reading = {}) const;
};

/// What one decoding of an image found. A height of 0 marks an unreadable one.
struct ImageFacts {
  int64_t height = 0, width = 0, channels = 0;
  Depth depth;
  std::array<int64_t, 3> sums{}, squares{};  ///< Of each RGB channel's values.
  uint64_t hash = 0, file_hash = 0;          ///< Of the pixels, and of the bytes that they were decoded from.
};

struct PixelStatistics {
  std::vector<double> mean, deviation;  ///< Of R, G and B, in 0..255.
};

class ImageSet {
 public:
  explicit ImageSet(ImageReading reading) : reading_(reading) {}

  [[nodiscard]] const ImageReading& reading() const { return reading_; }

  void add(ImageSource source);

  /// Decodes each image. What is found in files is cached under their sizes and times.
  std::vector<Inspection> survey(const SampleIds& ids, int64_t threads);

  [[nodiscard]] const ImageFacts& facts(int64_t id) const { return facts_[id]; }
  [[nodiscard]] std::string name(int64_t id) const {
    return sources_[id].array.defined() ? fmt::format("image {} of the array", sources_[id].row)
                                        : sources_[id].file.name;
  }
  [[nodiscard]] PixelStatistics statistics(const SampleIds& ids) const;
  [[nodiscard]] int64_t decoded_bytes(const SampleIds& ids) const;

  /// Decodes these images into one buffer on `device`, from which all later batches are cut.
  void make_resident(const SampleIds& ids, at::Device device, int64_t threads);

  /// The host's part of cutting `crops[i]` out of image `ids[i]`: a table if the set is resident, else the pixels.
  /// Only the part of a JPEG that its crop shows is decoded; with `may_shrink`, at as small a scale as will do.
  [[nodiscard]] Tensor load(const SampleIds& ids, std::vector<Crop> crops, Canvas canvas,
                            bool may_shrink = false) const;

  /// The device's part: bytes [count, height, width, 3], or what `normalise` makes of them.
  [[nodiscard]] Tensor gather(const Tensor& loaded, Canvas canvas, const Normaliser* normalise = nullptr) const;

 private:
  /// Fills in `facts`, and returns why that was not possible.
  std::string try_to_measure(int64_t id, ImageFacts& facts) const;

  /// The pixels that `crop` needs, which is changed to refer to them. Refuses a file that is no longer the one
  /// surveyed.
  [[nodiscard]] Tensor decode_for(int64_t id, Crop& crop, bool may_shrink) const;

  ImageReading reading_;
  std::vector<ImageSource> sources_;
  std::vector<ImageFacts> facts_;
  Tensor resident_;
  std::vector<int64_t> offsets_;
};

}  // namespace lockstep
