#include "tasks/nuclei/predict/results.h"

#include <cmath>

#include "formats/arrays.h"
#include "formats/csv.h"
#include "report/picture.h"

namespace lockstep::nuclei {
namespace {

fs::path create_folder(fs::path folder) {
  fs::create_directory(folder);
  return folder;
}

double in_hundredths(double value) { return std::round(value * 100) / 100; }

/// Returns a nucleus as the GeoJSON feature that QuPath reads, in the input's own pixels.
Json feature_of(const Outline& nucleus, const std::string& name, double shrink) {
  Json ring = Json::array();
  for (const auto& [x, y] : nucleus.corners) ring.push_back({in_hundredths(x * shrink), in_hundredths(y * shrink)});
  ring.push_back(ring[0]);

  return {{"type", "Feature"},
          {"geometry", {{"type", "Polygon"}, {"coordinates", Json::array({ring})}}},
          {"properties",
           {{"objectType", "detection"},
            {"classification", {{"name", name}, {"color", colour_of(nucleus.label - 1)}}},
            {"measurements", {{"id", nucleus.id}, {"score", std::round(nucleus.score * 1e4) / 1e4}}}}}};
}

/// Copies as much of a region's `map` as fits into one `channel` of `place`.
void copy_channel(const Tensor& map, const Tensor& place, int64_t channel) {
  place.select(2, channel).copy_(map.narrow(0, 0, place.size(0)).narrow(1, 0, place.size(1)));
}

}  // namespace

Results::Results(fs::path folder, const Config& config, std::optional<int64_t> stack)
    : folder_(std::move(folder)),
      config_(config),
      stack_(stack),
      counts_(1 + config.data.classes->size()),
      table_(create_folder(folder_) / "nuclei.csv", OpenFile::Mode::kReplace),
      shapes_or_maps_(folder_ / (stack ? "instances.npy" : "nuclei.geojson"), OpenFile::Mode::kReplace) {
  table_.write(std::string(stack ? "tile," : "") + csv_row({"id", "x", "y", "class", "score", "area"}));
  if (!stack) shapes_or_maps_.write(R"({"type": "FeatureCollection", "features": [)");
}

void Results::begin(const Canvas& canvas) {
  ++image_;
  if (stack_) {
    if (image_ == 0) shapes_or_maps_.write(npy_header({*stack_, canvas.height, canvas.width, 2}, at::kInt));
    maps_ = at::empty({canvas.height, canvas.width, 2}, at::kInt);
  } else {
    tiff_.emplace(folder_ / "instances.tif", canvas.height, canvas.width,
                  2 * region_side(config_.predict) / config_.predict.region_tiles);
  }
}

void Results::add(const Canvas& canvas, const RegionResult& region) {
  write_nuclei(canvas, region);
  write_map(region);

  if (!region.nuclei.empty() && pictures_ < config_.predict.pictures) {
    ++pictures_;
    draw(canvas, region);
  }
}

void Results::write_nuclei(const Canvas& canvas, const RegionResult& region) {
  const auto in_input_pixels = [&](double length) { return fmt::format("{:.2f}", length * canvas.shrink); };

  std::string rows, shapes;
  for (const Outline& nucleus : region.nuclei) {
    const std::string& name = config_.data.classes->at(nucleus.label - 1);
    const double area = static_cast<double>(nucleus.area) * canvas.shrink;  // An area is scaled once more below.
    if (stack_) rows += fmt::format("{},", image_);
    rows += csv_row({std::to_string(nucleus.id), in_input_pixels(nucleus.x), in_input_pixels(nucleus.y), name,
                     fmt::format("{:.4f}", nucleus.score), in_input_pixels(area)});
    if (!stack_) shapes += (counts_[0] == 0 ? "\n" : ",\n") + to_text(feature_of(nucleus, name, canvas.shrink));

    ++counts_[0];
    ++counts_[nucleus.label];
  }

  table_.write(rows);
  if (!stack_) shapes_or_maps_.write(shapes);
}

void Results::write_map(const RegionResult& region) {
  if (tiff_) {
    tiff_->write(region.top, region.left, region.ids);
    return;
  }

  const Tensor place = maps_.slice(0, region.top, region.top + region.ids.size(0))
                           .slice(1, region.left, region.left + region.ids.size(1));
  copy_channel(region.ids, place, /*channel=*/0);
  copy_channel(region.classes, place, /*channel=*/1);
}

void Results::draw(const Canvas& canvas, const RegionResult& region) const {
  const int64_t side = region.ids.size(0);
  const int64_t height = std::min(side, canvas.height - region.top);
  const int64_t width = std::min(side, canvas.width - region.left);
  const Tensor square = canvas.read(region.top, region.left, std::max(height, width), /*coarser=*/1);
  Picture picture(square.narrow(0, 0, height).narrow(1, 0, width));

  const LabelMap ids(region.ids.narrow(0, 0, height).narrow(1, 0, width));
  const auto classes = region.classes.accessor<int32_t, 2>();
  for (int32_t y = 0; y < height; ++y) {
    for (int32_t x = 0; x < width; ++x) {
      if (ids.at(y, x) != 0 && ids.is_contour(y, x)) picture.fill(x, y, x + 1, y + 1, colour_of(classes[y][x] - 1));
    }
  }

  const auto corner = [&](int64_t pixels) { return std::llround(static_cast<double>(pixels) * canvas.shrink); };
  const std::string place = stack_ ? fmt::format("{}-", image_) : "";
  write_file(folder_ / fmt::format("overlay-{}x{}-y{}.jpg", place, corner(region.left), corner(region.top)),
             picture.jpeg());
}

void Results::end() {
  if (tiff_) {
    tiff_->finish();
  } else {
    shapes_or_maps_.write(bytes_of(maps_));
  }
}

void Results::finish() const {
  if (!stack_) shapes_or_maps_.write("\n]}\n");
}

}  // namespace lockstep::nuclei
