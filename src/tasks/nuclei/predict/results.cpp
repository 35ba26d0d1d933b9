#include "tasks/nuclei/predict/results.h"

#include <cmath>

#include "formats/arrays.h"
#include "formats/csv.h"
#include "report/picture.h"

namespace lockstep::nuclei {
namespace {

fs::path made(fs::path folder) {
  fs::create_directory(folder);
  return folder;
}

double in_hundredths(double value) { return std::round(value * 100) / 100; }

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

}  // namespace

Results::Results(fs::path folder, const Config& config, std::optional<int64_t> stack)
    : folder_(std::move(folder)),
      config_(config),
      stack_(stack),
      counts_(1 + config.data.classes->size()),
      table_(made(folder_) / "nuclei.csv", OpenFile::Mode::kReplace),
      shapes_or_maps_(folder_ / (stack ? "instances.npy" : "nuclei.geojson"), OpenFile::Mode::kReplace) {
  table_.write(std::string(stack ? "tile," : "") + csv_row({"id", "x", "y", "class", "score", "area"}));
  if (!stack) shapes_or_maps_.write(R"({"type": "FeatureCollection", "features": [)");
}

void Results::begin(const Canvas& canvas) {
  ++image_;
  if (stack_) {
    if (image_ == 0) shapes_or_maps_.write(npy_header_for_int32({*stack_, canvas.height, canvas.width, 2}));
    maps_ = at::empty({canvas.height, canvas.width, 2}, at::kInt);
  } else {
    tiff_.emplace(folder_ / "instances.tif", canvas.height, canvas.width,
                  2 * region_side(config_.predict) / config_.predict.region_tiles);
  }
}

void Results::add(const Canvas& canvas, const RegionResult& region) {
  std::string rows, shapes;
  for (const Outline& nucleus : region.nuclei) {
    const std::string& name = config_.data.classes->at(nucleus.label - 1);
    const auto length = [&](double pixels) { return fmt::format("{:.2f}", pixels * canvas.shrink); };
    rows += (stack_ ? fmt::format("{},", image_) : "") +
            csv_row({std::to_string(nucleus.id), length(nucleus.x), length(nucleus.y), name,
                     fmt::format("{:.4f}", nucleus.score), length(static_cast<double>(nucleus.area) * canvas.shrink)});
    if (!stack_) shapes += (counts_[0] == 0 ? "\n" : ",\n") + to_text(feature_of(nucleus, name, canvas.shrink));
    ++counts_[0];
    ++counts_[nucleus.label];
  }
  table_.write(rows);
  if (tiff_) {
    shapes_or_maps_.write(shapes);
    tiff_->write(region.top, region.left, region.ids);
  } else {
    const Tensor place = maps_.slice(0, region.top, region.top + region.ids.size(0))
                             .slice(1, region.left, region.left + region.ids.size(1));
    for (int64_t k = 0; const Tensor& map : {region.ids, region.classes})
      place.select(2, k++).copy_(map.narrow(0, 0, place.size(0)).narrow(1, 0, place.size(1)));
  }
  if (!region.nuclei.empty() && pictures_++ < config_.predict.pictures) draw(canvas, region);
}

void Results::draw(const Canvas& canvas, const RegionResult& region) const {
  const int64_t side = region.ids.size(0), height = std::min(side, canvas.height - region.top),
                width = std::min(side, canvas.width - region.left);
  Picture picture(
      canvas.read(region.top, region.left, std::max(height, width), 1).narrow(0, 0, height).narrow(1, 0, width));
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

void Results::end() { tiff_ ? tiff_->finish() : shapes_or_maps_.write(bytes_of(maps_)); }

void Results::finish() const {
  if (!stack_) shapes_or_maps_.write("\n]}\n");
}

}  // namespace lockstep::nuclei
