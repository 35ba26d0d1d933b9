#include "tasks/segmentation/results/predictor.h"

#include "masks/predict/input_files.h"
#include "masks/predict/tiling.h"
#include "masks/shapes/outline.h"
#include "tasks/segmentation/results/part_counter.h"
#include "tasks/segmentation/results/pictures.h"
#include "tasks/segmentation/scorer.h"

namespace lockstep::segmentation {
namespace {

/// Writes the files of one input, a region at a time.
class Results {
 public:
  Results(const fs::path& folder, const masks::InputSet::Input& input, const Config& config)
      : data_(config.data),
        names_(data_.foreground_classes()),
        encoding_(data_.encoding()),
        files_(folder, input.name,
               {.map = "mask",
                .tiff = encoding_.tiff,
                .shapes = "mask.geojson",
                .object_type = "annotation",
                .at_input_size = true},
               config.predict),
        totals_(names_.size()) {}

  void add_image(const masks::Canvas& canvas, const masks::Place& place, const masks::Tiling& tiling) {
    totals_.image_area += static_cast<double>(canvas.input_height * canvas.input_width);
    PartCounter counter(canvas.width, canvas.area_of(1), totals_);

    files_.begin(canvas, place);
    each_region(canvas, tiling, [&](const masks::RegionValues& region) { add_region(canvas, region, counter); });
    files_.end();
  }

  [[nodiscard]] const ClassTotals& totals() const { return totals_; }

 private:
  void add_region(const masks::Canvas& canvas, const masks::RegionValues& region, PartCounter& counter) {
    const masks::Window& seen = region.seen;
    const Tensor classes = region.values.defined() ? region.values.squeeze(2).to(at::kInt)
                                                   : at::ones({seen.height(), seen.width()}, at::kInt);
    files_.add_maps(region.square, encoding_.values.index({classes - 1}));

    // Here the background is 0.
    const Tensor foreground = classes - data_.first_foreground();
    const LabelMap map(foreground);
    const std::vector<masks::Region> parts = counter.add(seen, map);
    for (const masks::Region& part : parts) {
      const int32_t label = map[part[0]] - 1;
      const masks::Shape shape{.name = names_[label],
                               .polygons = {trace(map, part, canvas.frame_at(seen.top, seen.left))}};
      files_.add_shape(shape, label, Json::object());
    }
    if (!parts.empty()) files_.add_overlay(region.square, foreground, foreground, kTint);
  }

  const MasksConfig& data_;
  std::vector<std::string> names_;
  MasksConfig::Encoding encoding_;
  masks::InputFiles files_;
  ClassTotals totals_;
};

}  // namespace

ClassTotals Predictor::write_results(int64_t id, const masks::Ensemble& ensemble, const fs::path& folder) const {
  const masks::Network network = masks::network_of(ensemble);
  const auto classify = [&](const Tensor& tiles) {
    return likeliest_classes(network(masks::as_images(tiles.to(request_.device)))).unsqueeze(3).to(at::kFloat);
  };

  Results results(folder, inputs().input(id), config_);
  inputs().each_canvas(id, [&](const masks::Canvas& canvas, const masks::Place& place) {
    // White may be of any class in an image. Only the glass of a slide is sure to be the background.
    const bool skips_glass =
        canvas.is_slide && config_.data.intensity.is_8_bit() && config_.data.first_foreground() == 1;
    results.add_image(
        canvas, place,
        {.network = classify, .config = config_.predict, .threads = request_.workers, .skips_glass = skips_glass});
  });
  return results.totals();
}

}  // namespace lockstep::segmentation
