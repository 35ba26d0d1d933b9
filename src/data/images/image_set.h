// A set of images of any sizes, from files or arrays. Each is decoded once to check and measure it, and batches are
// then cropped from them.
#pragma once

#include <fmt/format.h>

#include <array>
#include <functional>
#include <string>
#include <vector>

#include "data/dataset.h"
#include "data/images/intensity.h"
#include "formats/file_tree.h"
#include "kernels/crop.h"

namespace lockstep {

/// An image file, or one row of an array.
struct ImageSource {
  File file;
  Tensor array;  ///< [count, height, width, channels]; undefined for a file.
  int64_t row = 0;
  Depth depth;                       ///< The range of the array's values, if they were turned into bytes.
  std::optional<uint64_t> identity;  ///< Of the row, if the array holds only some of its planes.

  [[nodiscard]] RawImage decode(const ImageReading& reading) const;
};

/// What was measured when an image was decoded. A height of 0 marks an image that could not be read.
struct ImageFacts {
  int64_t height = 0, width = 0, channels = 0;
  ImageTraits traits;
  double microns_per_pixel = 0;      ///< 0 if the file does not say.
  std::array<int64_t, 3> sums{};     ///< Of 8-bit grey or RGB: the sum of each RGB channel's values.
  std::array<int64_t, 3> squares{};  ///< The sum of their squares.
  uint64_t hash = 0;                 ///< The hash of the pixels.
  uint64_t identity = 0;             ///< The same, with any planes that the model does not see.
  uint64_t file_hash = 0;            ///< The hash of the bytes that they were decoded from.
  uint64_t patient = 0;              ///< The hash of the id of a DICOM file's patient; 0 if it has none.
};

struct PixelStatistics {
  std::vector<double> mean, deviation;  ///< A value for each of the model's channels, with white at 255.
};

class ImageSet {
 public:
  /// `intensity` must outlive the set, which settles it.
  ImageSet(IntensityConfig& intensity, const DataRequest& request) : intensity_(intensity), request_(request) {}

  [[nodiscard]] const IntensityConfig& intensity() const { return intensity_; }
  [[nodiscard]] ImageReading reading() const { return intensity_.reading(request_.legacy); }

  void add(ImageSource source);

  /// Decodes and measures each image, and settles how they are scaled. The facts of a large set of files are cached
  /// under the files' sizes and times.
  std::vector<Inspection> survey(const SampleIds& ids, int64_t threads);

  /// Measures the levels of black and white on these images, if they are still open.
  void settle_levels(const SampleIds& train);

  /// The scaled image, as [height, width, channels]. Threads may call this at once, but not after `make_resident`.
  [[nodiscard]] Tensor whole(int64_t id) const;

  [[nodiscard]] const ImageFacts& facts(int64_t id) const { return facts_[id]; }
  [[nodiscard]] std::string name(int64_t id) const {
    return sources_[id].array.defined() ? fmt::format("image {} of the array", sources_[id].row)
                                        : sources_[id].file.name;
  }

  /// Those of images that are not 8-bit come from a sample of their pixels.
  [[nodiscard]] PixelStatistics statistics(const SampleIds& ids) const;
  [[nodiscard]] int64_t decoded_bytes(const SampleIds& ids) const;

  /// Decodes these images into one buffer on `device`, from which all later batches are cut.
  void make_resident(const SampleIds& ids, at::Device device, int64_t threads);

  /// The host's part of cutting `crops[i]` out of image `ids[i]`. It returns a table of the crops if the set is
  /// resident, and otherwise their pixels. Only the part of a JPEG that its crop shows is decoded. With `may_shrink`,
  /// it is decoded at the smallest scale that still has enough pixels.
  [[nodiscard]] Tensor load(const SampleIds& ids, std::vector<Crop> crops, Canvas canvas,
                            bool may_shrink = false) const;

  /// For many crops of one image: decodes it once, and returns a function that does what `load` does.
  [[nodiscard]] std::function<Tensor(std::vector<Crop>, Canvas)> open(int64_t id) const;

  /// The device's part. It turns what `load` returned into bytes or floats [count, height, width, channels], and
  /// applies `normalise` if that is given.
  [[nodiscard]] Tensor gather(const Tensor& loaded, Canvas canvas, const Normaliser* normalise = nullptr) const;

 private:
  std::vector<Inspection> measure_all(const SampleIds& ids, int64_t threads);
  [[nodiscard]] std::vector<ImageTraits> traits(const SampleIds& ids) const;
  [[nodiscard]] ReadImage reader_of(const SampleIds& ids) const;
  [[nodiscard]] at::ScalarType value_type() const { return intensity_.is_8_bit() ? at::kByte : at::kFloat; }

  /// Fills in `facts_` for these files from the cache. If the cache lacks them, they are measured and added to it.
  void measure_with_cache(const SampleIds& files, const ImageReading& reading);

  /// Measures an image unless its facts are known, and reports its hash or its problem.
  Inspection inspect(int64_t id, const ImageReading& reading);

  /// Fills in `facts`. Returns why that was not possible, or an empty string.
  std::string try_to_measure(int64_t id, const ImageReading& reading, ImageFacts& facts) const;

  /// Decodes the pixels that `crop` needs, and changes `crop` to refer to them. Throws if the file has changed since
  /// the survey.
  [[nodiscard]] Tensor decode_for(int64_t id, Crop& crop, bool may_shrink) const;

  IntensityConfig& intensity_;
  DataRequest request_;
  std::vector<ImageSource> sources_;
  std::vector<ImageFacts> facts_;
  Tensor resident_;               // All decoded images, one after another. Undefined until `make_resident`.
  std::vector<int64_t> offsets_;  // Where each image starts in `resident_`.
};

}  // namespace lockstep
