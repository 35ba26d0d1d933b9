// The tables of counts that `eval` and `predict` write.
#include <set>

#include "formats/arrays.h"
#include "formats/csv.h"
#include "formats/table.h"
#include "tasks/nuclei/predict/input_set.h"
#include "tasks/nuclei/scoring/tally.h"
#include "tasks/nuclei/segmenter.h"

namespace lockstep::nuclei {
namespace {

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

/// The rows of an earlier index that are about other results than these. Columns that only it has join `header`.
std::vector<std::vector<std::string>> earlier_rows(const fs::path& index, const std::vector<std::string>& results,
                                                   std::vector<std::string>& header) {
  if (!fs::exists(index)) return {};
  const lockstep::Table table =
      read_table(File::on_disk(index, index), [](const std::string& cell) { return cell == "results" ? 1 : 0; });
  std::ranges::copy_if(table.header, std::back_inserter(header),
                       [&](const std::string& name) { return std::ranges::count(header, name) == 0; });

  const std::set replaced(results.begin(), results.end());
  std::vector<std::vector<std::string>> rows;
  for (const TableRow& row : table.rows) {
    if (replaced.contains(row.cells[table.find("results").value_or(0)])) continue;
    std::vector<std::string>& cells = rows.emplace_back();
    for (const std::string& name : header) {
      const auto column = table.find(name);
      cells.push_back(column ? row.cells[*column] : "");
    }
  }
  return rows;
}

}  // namespace

void Segmenter::write_index(const fs::path& folder, const std::vector<std::string>& names,
                            const std::vector<std::string>& results, const TensorMap& rows) const {
  std::vector<std::string> header = count_columns(*config_.data.classes);
  header.insert(header.end(), {"results", "microns_per_pixel", "microns_from"});
  std::vector<std::vector<std::string>> lines = earlier_rows(folder / "predictions.csv", results, header);
  for (int64_t i = 0; i < std::ssize(names); ++i) {
    const auto& [microns, source] = config_.inputs->resolution(rows.at("id")[i].item<int64_t>());
    std::vector<std::string>& cells = lines.emplace_back(count_cells(names[i], rows.at("found")[i]));
    cells.insert(cells.end(), {results[i], microns > 0 ? fmt::format("{:.6g}", microns) : "", source});
    cells.resize(header.size());
  }

  std::string table = csv_row(header);
  for (const std::vector<std::string>& cells : lines) table += csv_row(cells);
  publish_file(folder / "predictions.csv", table);
}

fs::path Segmenter::write_predictions(const fs::path& folder, const std::vector<std::string>& names,
                                      const TensorMap& rows) const {
  publish(folder / "predictions.npy", [&](const fs::path& partial) {
    const OpenFile file(partial, OpenFile::Mode::kReplace);
    file.write(npy_header_for_int32(rows.at("maps").sizes()));
    for (const Tensor& tile : rows.at("maps").unbind()) file.write(bytes_of(tile.to(at::kInt)));
  });

  const Tensor tallies = rows.at("tallies").select(1, 0);
  const Tensor counts = (tallies.select(2, kOverlapped) + tallies.select(2, kSpurious)).to(at::kLong);
  std::string table = csv_row(count_columns(*config_.data.classes));
  for (int64_t i = 0; i < std::ssize(names); ++i) table += csv_row(count_cells(names[i], counts[i]));
  publish_file(folder / "predictions.csv", table);
  return folder / "predictions.csv";
}

}  // namespace lockstep::nuclei
