#include "tasks/nuclei/predict/predictor.h"

#include <cmath>

#include "formats/csv.h"
#include "masks/predict/input_files.h"
#include "masks/shapes/outline.h"
#include "tasks/nuclei/predict/measurements.h"
#include "tasks/nuclei/predict/stitching.h"

namespace lockstep::nuclei {
namespace {

/// A nucleus's figures under the names of their columns. Lengths are in the input's own pixels or in microns, and NaN
/// stands for what is not known.
using Figures = std::vector<std::pair<std::string, double>>;

Figures figures_of(const Measurements& measured, const masks::Canvas& canvas, double microns_per_pixel) {
  const double microns = microns_per_pixel > 0 ? microns_per_pixel : NAN;
  const double area = canvas.area_of(measured.area);
  const double perimeter = measured.perimeter * canvas.shrink;

  Figures figures{{"area", area},
                  {"perimeter", perimeter},
                  {"area_um2", area * microns * microns},
                  {"perimeter_um", perimeter * microns},
                  {"eccentricity", measured.eccentricity},
                  {"solidity", measured.solidity}};
  for (size_t c = 0; c < measured.means.size(); ++c) {
    figures.emplace_back("mean_" + canvas.channel_names[c], measured.means[c]);
  }
  return figures;
}

/// Writes the files of one input, a region at a time.
class Results {
 public:
  Results(const fs::path& folder, const masks::InputSet::Input& input, const Config& config)
      : classes_(*config.data.classes),
        microns_per_pixel_(input.resolution.microns),
        files_(folder, input.name, {.map = "instances", .shapes = "nuclei.geojson", .object_type = "detection"},
               config.predict),
        table_(folder / "nuclei.csv", OpenFile::Mode::kReplace),
        totals_(classes_.size()) {}

  void begin(const masks::Canvas& canvas, const masks::Place& place) {
    files_.begin(canvas, place);
    first_cell_ = place.rows ? fmt::format("{},", place.row) : "";
    totals_.image_area += static_cast<double>(canvas.input_height * canvas.input_width);
    if (place.row > 0) return;

    std::vector<std::string> header{"id", "x", "y", "class", "score"};
    const Measurements blank{.means = std::vector<double>(canvas.channel_names.size())};
    for (const auto& [name, value] : figures_of(blank, canvas, microns_per_pixel_)) header.push_back(name);
    table_.write((place.rows ? "tile," : "") + csv_row(header));
  }

  void add(const masks::Canvas& canvas, const masks::RegionValues& region, const RegionResult& result) {
    files_.add_maps(region.square, result.maps);
    if (result.nuclei.empty()) return;
    files_.add_overlay(region.square, result.maps.select(2, 0), result.maps.select(2, 1), /*tint=*/0);

    const Window& seen = region.seen;
    const Tensor image = canvas.read_raw(seen);
    std::string rows;
    for (const FoundNucleus& nucleus : result.nuclei) {
      const Window& box = nucleus.box;
      const Window within{box.top - seen.top, box.left - seen.left, box.bottom - seen.top, box.right - seen.left};
      rows += add_nucleus(nucleus, measure(nucleus.pixels, within.of(image)), canvas);
    }
    table_.write(rows);
  }

  void end() { files_.end(); }

  [[nodiscard]] const ClassTotals& totals() const { return totals_; }

 private:
  /// Counts it and writes its outline. Returns its row of the table.
  std::string add_nucleus(const FoundNucleus& nucleus, const Measurements& measured, const masks::Canvas& canvas) {
    const masks::Frame frame = canvas.frame_at(nucleus.box.top, nucleus.box.left);
    masks::Shape shape{.name = classes_.at(nucleus.label - 1)};
    for (const Region& part : connected_parts(nucleus.pixels))
      shape.polygons.push_back(trace(nucleus.pixels, part, frame));

    std::vector cells{std::to_string(nucleus.id), fmt::format("{:.2f}", frame.left + measured.x * frame.shrink),
                      fmt::format("{:.2f}", frame.top + measured.y * frame.shrink), shape.name,
                      fmt::format("{:.4f}", nucleus.score)};
    Json for_qupath = {{"id", nucleus.id}, {"score", std::round(nucleus.score * 1e4) / 1e4}};
    for (const auto& [name, value] : figures_of(measured, canvas, microns_per_pixel_)) {
      cells.push_back(std::isfinite(value) ? fmt::format("{:.7g}", value) : "");
      if (std::isfinite(value)) for_qupath[name] = std::stod(cells.back());
    }

    files_.add_shape(shape, nucleus.label - 1, for_qupath);
    totals_.add(nucleus.label - 1, canvas.area_of(measured.area));
    return first_cell_ + csv_row(cells);
  }

  const std::vector<std::string>& classes_;
  double microns_per_pixel_;
  masks::InputFiles files_;
  OpenFile table_;
  ClassTotals totals_;
  std::string first_cell_;  // The number of the current image of a stack, and a comma.
};

}  // namespace

ClassTotals Predictor::write_results(int64_t id, const masks::Ensemble& ensemble, const fs::path& folder) const {
  const masks::Network network = masks::network_of(ensemble);
  const auto probabilities = [&](const Tensor& tiles) {
    return average_.probabilities(masks::as_images(tiles.to(request_.device)), network);
  };

  Results results(folder, inputs().input(id), config_);
  inputs().each_canvas(id, [&](const masks::Canvas& canvas, const masks::Place& place) {
    const masks::Tiling tiling{.network = probabilities,
                               .config = config_.predict,
                               .threads = request_.workers,
                               .with_margins = true,
                               .skips_glass = config_.data.intensity.is_8_bit()};
    Stitcher stitcher(config_.predict.region_side(), config_.recipe_of(ensemble));

    results.begin(canvas, place);
    each_region(canvas, tiling,
                [&](const masks::RegionValues& region) { results.add(canvas, region, stitcher.add(region)); });
    results.end();
  });
  return results.totals();
}

}  // namespace lockstep::nuclei
