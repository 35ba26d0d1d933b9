#include "tasks/nuclei/tables.h"

#include "formats/arrays.h"
#include "formats/csv.h"
#include "tasks/nuclei/scoring/tally.h"

namespace lockstep::nuclei {

std::vector<std::string> count_columns(const std::vector<std::string>& classes) {
  std::vector<std::string> columns{"sample", "nuclei"};
  for (const std::string& name : classes) columns.push_back("n_" + name);
  return columns;
}

std::vector<std::string> count_cells(const std::string& name, const Tensor& counts) {
  std::vector cells{name};
  for (const Tensor& count : counts.unbind()) cells.push_back(std::to_string(count.item<int64_t>()));
  return cells;
}

void TileWriter::write(const fs::path& folder, const std::vector<std::string>& names, const TensorMap& rows) const {
  publish(folder / "predictions.npy", [&](const fs::path& partial) {
    const OpenFile file(partial, OpenFile::Mode::kReplace);
    file.write(npy_header(rows.at("maps").sizes(), at::kInt));
    for (const Tensor& tile : rows.at("maps").unbind()) file.write(bytes_of(tile.to(at::kInt)));
  });

  const Tensor tallies = rows.at("tallies").select(1, 0);
  const Tensor counts = (tallies.select(2, kOverlapped) + tallies.select(2, kSpurious)).to(at::kLong);
  std::string table = csv_row(count_columns(classes_));
  for (int64_t i = 0; i < std::ssize(names); ++i) table += csv_row(count_cells(names[i], counts[i]));
  publish_file(folder / kPredictionsTable, table);
}

}  // namespace lockstep::nuclei
