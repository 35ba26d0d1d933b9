#include "masks/predict/tiled_predictor.h"

#include <set>

#include "formats/csv.h"
#include "formats/table.h"

namespace lockstep::masks {
namespace {

/// The rows of an earlier index that are about other results than these. Columns that only it has join `header`.
std::vector<std::vector<std::string>> earlier_rows(const fs::path& index, const std::vector<std::string>& results,
                                                   std::vector<std::string>& header) {
  if (!fs::exists(index)) return {};
  const Table table =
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

template <class Number>
std::vector<Number> numbers_in(const Tensor& row) {
  return {row.const_data_ptr<Number>(), row.const_data_ptr<Number>() + row.numel()};
}

}  // namespace

StreamingPredictor::Destination TiledPredictor::destination(int64_t id) const {
  const InputSet::Input& input = inputs_.input(id);
  return {input.name, ending_, input.path};
}

TensorMap TiledPredictor::predict(int64_t id, const std::vector<Member>& ensemble, const fs::path& folder) const {
  fs::create_directory(folder);
  const ClassTotals totals = write_results(id, ensemble, folder);
  return {{"id", at::tensor({id})},
          {"counts", at::tensor(totals.counts).unsqueeze(0)},
          {"areas", at::tensor(totals.areas).unsqueeze(0)},
          {"image_area", at::tensor({totals.image_area}, at::kDouble)}};
}

void TiledPredictor::write_index(const fs::path& folder, const std::vector<std::string>& names,
                                 const std::vector<std::string>& results, const TensorMap& rows) const {
  std::vector<std::string> header = class_totals_header(objects_, classes_);
  header.insert(header.end(), {"results", "microns_per_pixel", "microns_from"});
  std::vector<std::vector<std::string>> lines = earlier_rows(folder / kPredictionsTable, results, header);

  for (int64_t i = 0; i < std::ssize(names); ++i) {
    const auto& [microns, source] = inputs_.input(rows.at("id")[i].item<int64_t>()).resolution;
    ClassTotals totals(classes_.size());
    totals.counts = numbers_in<int64_t>(rows.at("counts")[i]);
    totals.areas = numbers_in<double>(rows.at("areas")[i]);
    totals.image_area = rows.at("image_area")[i].item<double>();
    totals.microns_per_pixel = microns;

    std::vector<std::string>& cells = lines.emplace_back(class_totals_cells(names[i], totals));
    cells.insert(cells.end(), {results[i], microns > 0 ? fmt::format("{:.6g}", microns) : "", source});
    cells.resize(header.size());
  }

  std::string table = csv_row(header);
  for (const std::vector<std::string>& cells : lines) table += csv_row(cells);
  publish_file(folder / kPredictionsTable, table);
}

}  // namespace lockstep::masks
