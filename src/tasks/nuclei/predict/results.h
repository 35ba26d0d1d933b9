#pragma once

#include "formats/image/label_tiff.h"
#include "tasks/nuclei/predict/tiling.h"

namespace lockstep::nuclei {

/// Writes the files of one input as its regions come: a table, QuPath's GeoJSON, the map of instances and overlays.
class Results {
 public:
  /// A `stack` of this many images has one array for its maps, and no GeoJSON.
  Results(fs::path folder, const Config& config, std::optional<int64_t> stack);

  /// For each image.
  void begin(const Canvas& canvas);
  void add(const Canvas& canvas, const RegionResult& region);
  void end();

  void finish() const;

  /// The nuclei so far, and then those of each class.
  [[nodiscard]] const std::vector<int64_t>& counts() const { return counts_; }

 private:
  void draw(const Canvas& canvas, const RegionResult& region) const;

  fs::path folder_;
  const Config& config_;
  std::optional<int64_t> stack_;
  std::vector<int64_t> counts_;
  int64_t image_ = -1, pictures_ = 0;
  OpenFile table_, shapes_or_maps_;
  std::optional<LabelTiff> tiff_;
  Tensor maps_;  // Of the image of a stack that is being read.
};

}  // namespace lockstep::nuclei
