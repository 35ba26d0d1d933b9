// What `predict` is given: images, slides and stacks of tiles. Each file is one sample, and none is made into batches.
#pragma once

#include "data/dataset.h"
#include "masks/data/pairs.h"
#include "masks/predict/canvas.h"

namespace lockstep::masks {

/// Where an image lies in its file.
struct Place {
  int64_t row = 0;
  std::optional<int64_t> rows;  ///< How many images there are, if the file is a stack.
};

class InputSet : public Dataset {
 public:
  /// An input whose resolution is within the factor `tolerance` of the model's keeps its own pixels. The
  /// `vocabulary` tells labels from images.
  InputSet(TilesConfig& data, const PredictConfig& predict, const DataRequest& request, double tolerance,
           const Vocabulary& vocabulary)
      : data_(data),
        predict_(predict),
        request_(request),
        tolerance_(tolerance),
        vocabulary_(vocabulary),
        reader_(data.intensity, /*legacy=*/false) {}

  Listing list(const fs::path& root) override;
  std::vector<Inspection> inspect(const SampleIds& ids, int64_t threads) override;
  void settle(const Splits& /*splits*/, const SampleIds& /*offered*/) override {}
  [[nodiscard]] Json describe() const override { return {{"classes", *data_.classes}}; }
  [[nodiscard]] Json totals(const SampleIds& /*ids*/) const override { return Json::object(); }
  [[nodiscard]] std::string summary() const override { return {}; }
  [[nodiscard]] TensorMap load(const Pick& /*pick*/) const override { throw std::logic_error("inputs are streamed"); }
  [[nodiscard]] TensorMap prepare(const TensorMap& loaded) const override { return loaded; }

  /// The microns per pixel that an input is taken to have, or 0 if nothing says; and what says so.
  struct Resolution {
    double microns = 0;
    std::string source;
  };

  struct Input {
    File file;
    std::string name;  ///< Of its results.
    std::string path;  ///< In full.
    Resolution resolution;
    double shrink = 1;  ///< How many times smaller it is made, to have the model's resolution.
  };

  [[nodiscard]] const Input& input(int64_t id) const { return inputs_[id]; }

  /// Opens the images of an input one after another, at the model's resolution.
  void each_canvas(int64_t id, const std::function<void(const Canvas&, const Place&)>& use) const;

 private:
  /// The images of an input, each of which is read when it is asked for. Of a slide, that is its first pixel.
  struct Contents {
    std::optional<Slide> slide;
    std::optional<int64_t> rows;  ///< As in `Place`.
    std::function<RawImage(int64_t row, const ImageReader& reader)> read;
  };

  [[nodiscard]] Contents contents_of(const File& file) const;

  /// Reads an input, and notes its resolution. Returns the traits of each of its images.
  std::vector<ImageTraits> survey(Input& input) const;

  void say_resolutions(const SampleIds& ids) const;

  /// `stated` is what the file itself says.
  [[nodiscard]] Resolution resolution_for(std::optional<double> stated) const;
  [[nodiscard]] double shrink_for(std::optional<double> stated, bool is_slide) const;

  TilesConfig& data_;
  const PredictConfig& predict_;
  DataRequest request_;
  double tolerance_;
  const Vocabulary& vocabulary_;
  ImageReader reader_;
  std::vector<Input> inputs_;
};

}  // namespace lockstep::masks
