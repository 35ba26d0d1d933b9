#include "tasks/segmentation/results/mask_writer.h"

#include "core/text.h"
#include "formats/csv.h"
#include "tasks/segmentation/metrics.h"
#include "tasks/segmentation/results/part_counter.h"

namespace lockstep::segmentation {
namespace {

/// The image's own stem, with a number if that is among those `taken` already.
std::string file_name_for(const masks::Source& source, std::set<std::string>& taken) {
  const bool is_whole_file = source.name == source.file.name;
  const fs::path path = source.name;
  const std::string stem = is_whole_file ? path.stem() : path.filename();

  std::string name = stem;
  for (int number = 2; !taken.insert(lowercase(name)).second; ++number) name = fmt::format("{}-{}", stem, number);
  return fmt::format("predicted/{}.tif", name);
}

void write_mask(const fs::path& path, const Tensor& classes, const MasksConfig::Encoding& encoding) {
  const LabelTiff tiff(path, classes.size(0), classes.size(1), /*tile=*/256, encoding.tiff);
  tiff.write(/*top=*/0, /*left=*/0, encoding.values.index({classes - 1}));
  tiff.finish();
}

ClassTotals totals_of(const Tensor& classes, const masks::Source& source, double microns_per_pixel,
                      const MasksConfig& data) {
  const double pixel_area = source.frame.shrink * source.frame.shrink;
  ClassTotals totals(data.foreground_classes().size());
  PartCounter(source.width, pixel_area, totals).add({}, LabelMap(classes - data.first_foreground()));

  totals.microns_per_pixel = microns_per_pixel / source.frame.shrink;
  totals.image_area = static_cast<double>(classes.numel()) * pixel_area;
  return totals;
}

}  // namespace

Tensor MaskWriter::join_tiles(const masks::Source& source, const std::vector<int64_t>& own,
                              const TensorMap& rows) const {
  Tensor classes = at::ones({source.height, source.width}, at::kInt);
  for (const int64_t row : own) {
    const masks::TileSet::Tile& tile = tiles_->tile(rows.at("tile")[row].item<int64_t>());
    tile.own.of(classes.slice(0, tile.top).slice(1, tile.left)).copy_(tile.own.of(rows.at("maps")[row]));
  }
  return classes;
}

void MaskWriter::write(const fs::path& folder, const std::vector<std::string>& names, const TensorMap& rows) const {
  std::map<size_t, std::vector<int64_t>> by_source;
  for (int64_t row = 0; row < std::ssize(names); ++row) {
    by_source[tiles_->tile(rows.at("tile")[row].item<int64_t>()).source].push_back(row);
  }

  std::vector<std::string> header = class_totals_header("parts", data_.foreground_classes());
  for (const std::string& name : *data_.classes) header.insert(header.end(), {"iou_" + name, "dice_" + name});
  header.emplace_back("mask");
  std::string table = csv_row(header);

  fs::create_directory(folder / "predicted");
  std::set<std::string> taken;
  for (const auto& [number, own] : by_source) {
    const masks::Source& source = tiles_->sources()[number];
    const Tensor classes = join_tiles(source, own, rows);
    const std::string file = file_name_for(source, taken);
    write_mask(folder / file, classes, data_.encoding());

    const ClassTotals totals = totals_of(classes, source, tiles_->microns_per_pixel(source), data_);
    std::vector<std::string> cells = class_totals_cells(source.name, totals);
    const Json scores = score_tally(rows.at("tallies").index({at::tensor(own)}).sum(0), data_);
    for (const Json& of_class : scores.at("by_class")) {
      for (const double score : {number_or_nan(of_class["iou"]), number_or_nan(of_class["dice"])}) {
        cells.push_back(std::isnan(score) ? "" : fmt::format("{:.6g}", score));
      }
    }
    cells.push_back(file);
    table += csv_row(cells);
  }
  publish_file(folder / kPredictionsTable, table);
}

}  // namespace lockstep::segmentation
