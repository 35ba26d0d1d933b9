#include "tasks/graph/prediction_table.h"

#include "core/text.h"
#include "formats/csv.h"
#include "heads/result_columns.h"
#include "tasks/graph/data/targets.h"

namespace lockstep::graph {
namespace {

using Cells = std::vector<std::pair<std::string, std::string>>;

/// A target with named classes has the likeliest class, and each one's probability. Any other has its one number.
ResultColumns predicted_columns(const DataOptions& options, const TensorMap& rows) {
  const bool binary = type_of(options) == TargetType::kBinary;
  // All the digits of a probability are kept, so that those near 0 and 1 still rank as their logits do.
  const int digits = binary ? 16 : 9;
  const std::vector<std::string>& classes = *options.classes;
  if (classes.empty()) return output_columns(*options.targets, rows, digits);

  const Tensor likeliest = rows.at("output").argmax(1);
  const auto name_of_likeliest = [&classes, likeliest](int64_t row) {
    return classes.at(likeliest[row].item<int64_t>());
  };
  ResultColumns columns{{options.targets->at(0), name_of_likeliest}};
  std::ranges::move(output_columns(affixed("p_", classes), rows, digits), std::back_inserter(columns));
  return columns;
}

/// The input's cells and labels, under names that differ from the `taken` ones.
Cells input_cells(const DataOptions& options, const Record& record, const std::vector<std::string>& taken) {
  Cells cells;
  for (auto [name, text] : record.cells) {
    const auto is_called = [&](const std::string& other) { return lowercase(other) == lowercase(name); };
    if (std::ranges::any_of(*options.targets, is_called)) name += "_true";
    while (std::ranges::any_of(taken, is_called) || std::ranges::any_of(cells, is_called, &Cells::value_type::first))
      name += "_input";
    cells.emplace_back(name, text);
  }

  for (size_t target = 0; target < record.labels.numbers.size(); ++target)
    cells.emplace_back(options.targets->at(target) + "_true", record.labels.text(target));
  return cells;
}

}  // namespace

void PredictionTable::write(const fs::path& folder, const std::vector<std::string>& names,
                            const TensorMap& rows) const {
  const auto places = rows.at("place").accessor<int32_t, 1>();
  const ResultColumns predicted = predicted_columns(options_, rows);
  std::vector<std::string> header{"sample"};
  for (const ResultColumn& column : predicted) header.push_back(column.name);
  header.emplace_back("problem");
  const std::vector<std::string> taken = header;

  // Tables may differ in their columns, so the header has those of all.
  std::vector<std::string> inputs;
  for (int64_t row = 0; row < places.size(0); ++row) {
    for (const auto& [name, text] : input_cells(options_, graphs_.record(places[row]), taken)) {
      if (std::ranges::count(inputs, name) == 0) inputs.push_back(name);
    }
  }
  header.insert(header.begin() + 1, inputs.begin(), inputs.end());

  std::string table = csv_row(header);
  for (int64_t row = 0; row < places.size(0); ++row) {
    const Record& record = graphs_.record(places[row]);
    std::vector<std::string> line(1 + inputs.size());
    line[0] = names[row];
    for (const auto& [name, text] : input_cells(options_, record, taken))
      line[1 + (std::ranges::find(inputs, name) - inputs.begin())] = text;

    // A graph that could not be read gets no prediction.
    for (const ResultColumn& column : predicted) line.push_back(record.problem.empty() ? column.cell(row) : "");
    line.push_back(record.problem.empty() ? record.novelty : record.problem);
    table += csv_row(line);
  }
  publish_file(folder / kPredictionsTable, table);
}

}  // namespace lockstep::graph
