// Writes what `predict` finds in one input: a table of nuclei, GeoJSON for QuPath, the instance map and overlays.
#pragma once

#include "formats/image/label_tiff.h"
#include "tasks/nuclei/predict/tiling.h"

namespace lockstep::nuclei {

/// Writes each region as it comes, so that a whole slide never has to be in memory.
class Results {
 public:
  /// If the input is a `stack` of this many images, their maps go into one array, and there is no GeoJSON.
  Results(fs::path folder, const Config& config, std::optional<int64_t> stack);

  /// For each image, call `begin`, then `add` for each of its regions, and then `end`.
  void begin(const Canvas& canvas);
  void add(const Canvas& canvas, const RegionResult& region);
  void end();

  /// Completes the files, after the last image.
  void finish() const;

  /// The number of all nuclei so far, and then the number of each class.
  [[nodiscard]] const std::vector<int64_t>& counts() const { return counts_; }

 private:
  void write_nuclei(const Canvas& canvas, const RegionResult& region);
  void write_map(const RegionResult& region);
  void draw(const Canvas& canvas, const RegionResult& region) const;

  fs::path folder_;
  const Config& config_;
  std::optional<int64_t> stack_;
  std::vector<int64_t> counts_;
  int64_t image_ = -1;    // The index of the current image in a stack.
  int64_t pictures_ = 0;  // The number of overlays so far.
  OpenFile table_;
  OpenFile shapes_or_maps_;        // nuclei.geojson, or instances.npy for a stack.
  std::optional<LabelTiff> tiff_;  // instances.tif, unless the input is a stack.
  Tensor maps_;                    // The ids and classes of the current image of a stack, [H, W, 2].
};

}  // namespace lockstep::nuclei
