#include "tasks/graph/prediction_table.h"

#include "core/text.h"
#include "formats/csv.h"
#include "tasks/graph/data/targets.h"

namespace lockstep::graph {
namespace {

using Cells = std::vector<std::pair<std::string, std::string>>;

Cells predicted_cells(const DataOptions& options, const Record& record, const TensorMap& rows, int64_t row) {
  const bool named = !options.classes->empty();
  const auto value = [&](const char* name, int64_t column) { return rows.at(name).accessor<double, 2>()[row][column]; };
  // All the digits of a probability are kept, so that those near 0 and 1 still rank as their logits do.
  const int digits = type_of(options) == TargetType::kBinary ? 16 : 9;
  Cells cells;
  if (named)
    cells.emplace_back(options.targets->at(0), options.classes->at(rows.at("output")[row].argmax().item<int64_t>()));
  for (int64_t k = 0; k < rows.at("output").size(1); ++k) {
    const std::string name = named ? "p_" + options.classes->at(k) : options.targets->at(k);
    cells.emplace_back(name, fmt::format("{:.{}g}", value("output", k), digits));
    if (rows.contains("spread")) cells.emplace_back(name + "_std", fmt::format("{:.7g}", value("spread", k)));
  }
  for (auto& [name, text] : cells) {
    if (!record.problem.empty()) text.clear();
  }
  cells.emplace_back("problem", record.problem.empty() ? record.novelty : record.problem);
  return cells;
}

/// The input's cells and labels, under names that the predictions do not have.
Cells input_cells(const DataOptions& options, const Record& record, const Cells& predicted) {
  Cells cells;
  for (auto [name, text] : record.cells) {
    const auto is_called = [&](const std::string& other) { return lowercase(other) == lowercase(name); };
    if (std::ranges::any_of(*options.targets, is_called)) name += "_true";
    while (is_called("sample") || std::ranges::any_of(predicted, is_called, &Cells::value_type::first) ||
           std::ranges::any_of(cells, is_called, &Cells::value_type::first))
      name += "_input";
    cells.emplace_back(name, text);
  }
  for (size_t target = 0; target < record.labels.numbers.size(); ++target)
    cells.emplace_back(options.targets->at(target) + "_true", record.labels.text(target));
  return cells;
}

}  // namespace

std::string prediction_table(const DataOptions& options, const std::vector<std::string>& names,
                             const std::vector<const Record*>& records, const TensorMap& rows) {
  // Tables may differ in their columns, so the header has those of all.
  std::vector<std::string> inputs;
  const Cells outputs = predicted_cells(options, *records[0], rows, 0);
  for (const Record* record : records) {
    for (const auto& [name, text] : input_cells(options, *record, outputs)) {
      if (std::ranges::count(inputs, name) == 0) inputs.push_back(name);
    }
  }
  std::vector<std::string> line{"sample"};
  std::ranges::copy(inputs, std::back_inserter(line));
  for (const auto& [name, text] : outputs) line.push_back(name);
  std::string table = csv_row(line);
  for (int64_t row = 0; row < std::ssize(records); ++row) {
    line.assign(1 + inputs.size(), "");
    line[0] = names[row];
    for (const auto& [name, text] : input_cells(options, *records[row], outputs))
      line[1 + (std::ranges::find(inputs, name) - inputs.begin())] = text;
    for (const auto& [name, text] : predicted_cells(options, *records[row], rows, row)) line.push_back(text);
    table += csv_row(line);
  }
  return table;
}

}  // namespace lockstep::graph
