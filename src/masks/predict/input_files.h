// The files that `predict` writes for one input in both tasks: the label map, the outlines and some overlays. Each
// region is written as it comes, so that a whole slide never has to be in memory.
#pragma once

#include "formats/image/label_tiff.h"
#include "masks/predict/input_set.h"
#include "masks/shapes/geojson.h"

namespace lockstep::masks {

class InputFiles {
 public:
  struct Layout {
    std::string map;  ///< The stem of the label map's name. It is a TIFF, or for a stack one .npy array.
    LabelTiff::Format tiff;
    std::string shapes;       ///< The name of the GeoJSON file. A stack has none.
    std::string object_type;  ///< As `GeoJsonFile` takes it.

    /// Whether a single map is resampled back to the size of its image. That of a slide never is.
    bool at_input_size = false;
  };

  InputFiles(fs::path folder, std::string input_name, Layout layout, const PredictConfig& config)
      : folder_(std::move(folder)), input_name_(std::move(input_name)), layout_(std::move(layout)), config_(config) {}

  /// For each image, call `begin`, then the next three for each of its regions, and then `end`.
  void begin(const Canvas& canvas, const Place& place);

  /// As `GeoJsonFile::add`.
  void add_shape(const Shape& shape, int64_t number, const Json& measurements);

  /// `maps` are int32 [rows, columns, K] or [rows, columns], and cover the square within the canvas. A TIFF gets only
  /// the first of several.
  void add_maps(const Window& square, const Tensor& maps);

  /// Draws the region as `outlined` (pictures.h) does, unless there are enough overlays already.
  void add_overlay(const Window& square, const Tensor& ids, const Tensor& classes, double tint);

  void end();

 private:
  [[nodiscard]] bool is_resampled_back() const;

  fs::path folder_;
  std::string input_name_;
  Layout layout_;
  const PredictConfig& config_;
  const Canvas* canvas_ = nullptr;
  Place place_;
  int64_t pictures_ = 0;  // The number of overlays so far.

  std::unique_ptr<LabelTiff> tiff_;
  std::unique_ptr<GeoJsonFile> shapes_;
  Tensor maps_;  // Those of the current image, unless they go straight into the TIFF.
};

}  // namespace lockstep::masks
