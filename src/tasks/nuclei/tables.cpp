#include "tasks/nuclei/tables.h"

#include "formats/arrays.h"
#include "formats/csv.h"
#include "task/class_totals.h"
#include "tasks/nuclei/labelling.h"

namespace lockstep::nuclei {

void TileWriter::write(const fs::path& folder, const std::vector<std::string>& names, const TensorMap& rows) const {
  publish(folder / "predictions.npy", [&](const fs::path& partial) {
    const OpenFile file(partial, OpenFile::Mode::kReplace);
    file.write(npy_header(rows.at("maps").sizes(), at::kInt));
    for (const Tensor& tile : rows.at("maps").unbind()) file.write(bytes_of(tile.to(at::kInt)));
  });

  const std::vector<std::string>& classes = *data_.classes;
  std::string table = csv_row(class_totals_header("nuclei", classes));
  for (int64_t i = 0; i < std::ssize(names); ++i) {
    // A tile that is larger than its image has been padded.
    const masks::Source& source = tiles_->sources()[tiles_->tile(rows.at("tile")[i].item<int64_t>()).source];
    const std::vector<Tensor> maps = rows.at("maps")[i].slice(0, 0, source.height).slice(1, 0, source.width).unbind(2);
    const LabelMap labels(maps[1]);
    ClassTotals totals(classes.size());
    for (const Region& nucleus : regions_of(LabelMap(maps[0]))) {
      totals.add(labels[nucleus[0]] - 1, static_cast<double>(nucleus.size()));
    }
    totals.image_area = labels.size();
    totals.microns_per_pixel = tiles_->microns_per_pixel(source);
    table += csv_row(class_totals_cells(names[i], totals));
  }
  publish_file(folder / kPredictionsTable, table);
}

}  // namespace lockstep::nuclei
