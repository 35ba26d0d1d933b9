// A set of images of any sizes, from files or arrays. Each is decoded once to check and measure it, and batches are
// then cropped from them.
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
  Depth depth;  ///< The range of the array's values before they were turned into bytes.

  /// The image as bytes [height, width, 1 or 3].
  [[nodiscard]] Tensor decode(const ImageReading& reading = {}) const;
};

/// What was measured when an image was decoded. A height of 0 marks an image that could not be read.
struct ImageFacts {
  int64_t height = 0, width = 0, channels = 0;
  Depth depth;
  std::array<int64_t, 3> sums{};     ///< The sum of each RGB channel's values.
  std::array<int64_t, 3> squares{};  ///< The sum of their squares.
  uint64_t hash = 0;                 ///< The hash of the pixels.
  uint64_t file_hash = 0;            ///< The hash of the bytes that they were decoded from.
};

struct PixelStatistics {
  std::vector<double> mean, deviation;  ///< One value each for R, G and B, on the scale 0..255.
};

class ImageSet {
 public:
  explicit ImageSet(ImageReading reading) : reading_(reading) {}

  [[nodiscard]] const ImageReading& reading() const { return reading_; }

  void add(ImageSource source);

  /// Decodes and measures each image. The facts of a large set of files are cached under the files' sizes and times.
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

  /// The host's part of cutting `crops[i]` out of image `ids[i]`. It returns a table of the crops if the set is
  /// resident, and otherwise their pixels. Only the part of a JPEG that its crop shows is decoded. With `may_shrink`,
  /// it is decoded at the smallest scale that still has enough pixels.
  [[nodiscard]] Tensor load(const SampleIds& ids, std::vector<Crop> crops, Canvas canvas,
                            bool may_shrink = false) const;

  /// The device's part. It turns what `load` returned into bytes [count, height, width, 3], and applies `normalise` if
  /// that is given.
  [[nodiscard]] Tensor gather(const Tensor& loaded, Canvas canvas, const Normaliser* normalise = nullptr) const;

 private:
  /// Fills in `facts_` for these files from the cache. If the cache lacks them, they are measured and added to it.
  void measure_with_cache(const SampleIds& files);

  /// Measures an image unless its facts are known, and reports its hash or its problem.
  Inspection inspect(int64_t id);

  /// Fills in `facts`. Returns why that was not possible, or an empty string.
  std::string try_to_measure(int64_t id, ImageFacts& facts) const;

  /// Decodes the pixels that `crop` needs, and changes `crop` to refer to them. Throws if the file has changed since
  /// the survey.
  [[nodiscard]] Tensor decode_for(int64_t id, Crop& crop, bool may_shrink) const;

  ImageReading reading_;
  std::vector<ImageSource> sources_;
  std::vector<ImageFacts> facts_;
  Tensor resident_;               // All decoded images, one after another. Undefined until `make_resident`.
  std::vector<int64_t> offsets_;  // Where each image starts in `resident_`.
};

}  // namespace lockstep
