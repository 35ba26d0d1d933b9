#include "tasks/nuclei/predict/input_predictor.h"

#include <set>

#include "formats/csv.h"
#include "formats/table.h"
#include "tasks/nuclei/tables.h"

namespace lockstep::nuclei {
namespace {

/// For each class, the mean over the members of the threshold `key`. A member that has left it open has `if_open`.
std::vector<double> mean_threshold(const std::vector<StreamingPredictor::Member>& ensemble, const char* key,
                                   const std::vector<double>& if_open, size_t classes) {
  std::vector<double> means(classes);
  for (const StreamingPredictor::Member& member : ensemble) {
    const Json& stored = member.config.at("postprocess").at(key);
    const std::vector<double> own = stored.is_array() ? stored.get<std::vector<double>>() : if_open;
    for (size_t k = 0; k < classes; ++k) means[k] += own[k % own.size()] / static_cast<double>(ensemble.size());
  }
  return means;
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

TensorMap InputPredictor::predict(int64_t id, const std::vector<Member>& ensemble, const fs::path& folder) const {
  std::vector<const Model*> models;
  for (const Member& member : ensemble) {
    if (member.config.at("data").at("microns_per_pixel") != *config_.data.microns_per_pixel)
      throw InputError("an ensemble's models must have one data.microns_per_pixel");
    models.push_back(&member.model);
  }

  const size_t classes = config_.data.classes->size();
  Recipe recipe = config_.postprocess.recipe();
  recipe.foreground = mean_threshold(ensemble, "foreground", Recipe().foreground, classes);
  recipe.marker = mean_threshold(ensemble, "marker", Recipe().marker, classes);

  const auto network = [&](const Tensor& bytes) {
    return average_.probabilities(bytes.to(device_).permute({0, 3, 1, 2}) / 255.0, models);
  };
  const std::vector<int64_t> counts = inputs_.predict(id, network, recipe, folder);
  return {{"found", at::tensor(counts).unsqueeze(0)}, {"id", at::tensor({id})}};
}

void InputPredictor::write_index(const fs::path& folder, const std::vector<std::string>& names,
                                 const std::vector<std::string>& results, const TensorMap& rows) const {
  std::vector<std::string> header = count_columns(*config_.data.classes);
  header.insert(header.end(), {"results", "microns_per_pixel", "microns_from"});
  std::vector<std::vector<std::string>> lines = earlier_rows(folder / kPredictionsTable, results, header);

  for (int64_t i = 0; i < std::ssize(names); ++i) {
    const auto& [microns, source] = inputs_.resolution(rows.at("id")[i].item<int64_t>());
    std::vector<std::string>& cells = lines.emplace_back(count_cells(names[i], rows.at("found")[i]));
    cells.insert(cells.end(), {results[i], microns > 0 ? fmt::format("{:.6g}", microns) : "", source});
    cells.resize(header.size());
  }

  std::string table = csv_row(header);
  for (const std::vector<std::string>& cells : lines) table += csv_row(cells);
  publish_file(folder / kPredictionsTable, table);
}

}  // namespace lockstep::nuclei
