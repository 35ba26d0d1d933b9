#include "tasks/graph/score_files.h"

#include <deque>
#include <set>

#include "core/console.h"
#include "core/text.h"
#include "heads/one_class.h"
#include "task/bootstrap.h"
#include "tasks/graph/data/table_columns.h"
#include "tasks/graph/data/targets.h"

namespace lockstep::graph {
namespace {

struct ScoringOptions : Section {
  using Section::Section;

  bool partial = option("partial", false, {}, "Score the rows that have a prediction, although others have none.");
  bool logits = option("logits", false, {}, "The predictions of a binary target are logits.");
};

/// How a row of the predictions is matched with a record of the truth.
struct Key {
  size_t column;                                 ///< The column of the predictions that identifies a row.
  std::function<std::string(const Record&)> of;  ///< Gives the same text for a record.
  bool is_path = false;                          ///< Whether the cells are paths, of which only the file name counts.
};

/// Matches by SMILES, or by a graph's number, or else by the first other column that both tables have.
std::optional<Key> find_key(const Table& table, const Record& first, const Reading& reading) {
  const auto smiles = TableColumns(table, std::vector<std::string>{}, reading).smiles;
  if (smiles && first.smiles) {
    return Key{.column = *smiles, .of = [](const Record& record) { return record.smiles.value_or(""); }};
  }

  const auto sample = table.find("sample");
  if (sample && first.sample.name.ends_with(']')) {
    return Key{.column = *sample, .of = [](const Record& record) { return record.sample.name; }, .is_path = true};
  }

  for (size_t i = 0; i < first.cells.size(); ++i) {
    if (const auto column = table.find(first.cells[i].first)) {
      return Key{.column = *column, .of = [i](const Record& record) { return record.cells.at(i).second; }};
    }
  }
  return std::nullopt;
}

/// The record of the truth that each row of `table` predicts.
std::vector<const Record*> match_rows(const Table& table, const Source& truth, const Reading& reading) {
  const std::optional<Key> key = find_key(table, truth.records[0], reading);
  std::vector<const Record*> matches;
  if (!key) {
    if (table.rows.size() != truth.records.size()) {
      throw InputError("{} has {} and the truth has {}; with a column of SMILES in both, they need not agree",
                       table.name, counted(std::ssize(table.rows), "row"), truth.records.size());
    }
    say("the files share no column of SMILES or names, so their rows are matched in order");
    for (const Record& record : truth.records) matches.push_back(&record);
    return matches;
  }

  // Records that have the same key are matched in their order.
  std::map<std::string, std::deque<const Record*>> waiting;
  for (const Record& record : truth.records) waiting[key->of(record)].push_back(&record);
  for (const TableRow& row : table.rows) {
    const std::string& cell = row.cells[key->column];
    auto& candidates = waiting[key->is_path ? fs::path(cell).filename().string() : cell];
    if (candidates.empty()) {
      throw InputError("{}:{}: '{}' is not in the truth, or not as often", table.name, row.line, cell);
    }
    matches.push_back(candidates.front());
    candidates.pop_front();
  }

  return matches;
}

/// The column that predicts each target. For a single binary target, a column "p_CLASS" with the probability of the
/// positive class is preferred.
std::vector<size_t> find_predictions(const Table& table, const Reading& reading) {
  const DataOptions& options = reading.options;
  const bool one_binary = type_of(options) == TargetType::kBinary && options.targets->size() == 1;
  if (one_binary) {
    for (size_t column = 0; column < table.header.size(); ++column) {
      if (!table.header[column].starts_with("p_")) continue;
      const std::string name = table.header[column].substr(2);
      const bool is_positive = options.classes->empty() ? truth_of(name) == true : name == options.classes->at(1);
      if (is_positive) return {column};
    }
  }
  return TableColumns(table, *options.targets, reading).targets;
}

/// Drops the targets that `table` does not predict.
void keep_predicted(Source& truth, const Table& table) {
  const std::vector<std::string> all = truth.targets;
  for (auto target = std::ssize(all) - 1; target >= 0; --target) {
    if (table.find(all[target])) continue;

    warn("{} has no column '{}', which is therefore not scored", table.name, all[target]);
    truth.targets.erase(truth.targets.begin() + target);
    for (Record& record : truth.records) {
      auto& [numbers, words] = record.labels;
      numbers.erase(numbers.begin() + target);
      if (!words.empty()) words.erase(words.begin() + target);
    }
  }
  if (truth.targets.empty()) throw InputError("{} has none of the truth's targets: {}", table.name, list_some(all, 8));
}

/// The number in a cell, or NaN if it is empty. A class gives its index, or -1 if the truth has no such class.
double read_prediction(const std::string& cell, const NumberReader& numbers, const DataOptions& options) {
  const auto number = numbers(cell);
  if (is_missing(cell)) return NAN;

  if (type_of(options) == TargetType::kMulticlass) {
    const std::vector<std::string>& classes = *options.classes;
    const std::string name = number ? fmt::to_string(*number) : cell;
    const auto found =
        std::ranges::find_if(classes, [&](const std::string& known) { return known == name || "'" + known == name; });
    if (found == classes.end() && number && *number != std::floor(*number)) {
      throw InputError("'{}' is no class; if the target is an amount, add data.target_type=regression", cell);
    }
    return found == classes.end() ? -1 : static_cast<double>(found - classes.begin());
  }

  if (!number) throw InputError("'{}' is not a number", cell);
  return *number;
}

/// Throws unless the predictions cover whole splits of the truth, since a model that answers only the easy rows would
/// score well.
void require_whole_splits(const Source& truth, const std::vector<const Record*>& predicted) {
  const auto split_of = [](const Record& record) {
    const auto found = std::ranges::find(record.cells, "split", [](const auto& cell) { return lowercase(cell.first); });
    return found == record.cells.end() ? "" : found->second;
  };

  std::set<std::string> splits;
  for (const Record* record : predicted) splits.insert(split_of(*record));
  const auto wanted =
      std::ranges::count_if(truth.records, [&](const Record& record) { return splits.contains(split_of(record)); });
  if (std::ssize(predicted) < wanted) {
    throw InputError("only {} of the truth's {} rows have a prediction; to score those alone, add eval.partial=true",
                     predicted.size(), wanted);
  }
}

/// Converts probabilities to logits. Predictions of which any is negative are taken to be logits already.
Tensor as_logits(const Tensor& predictions, const ScoringOptions& options) {
  constexpr double kRounding = 1e-3;  // Probabilities may pass 0 and 1 by this much.
  const bool negative = (predictions < -kRounding).any().item<bool>();
  const bool over_one = (predictions > 1 + kRounding).any().item<bool>();
  if (options.logits || negative) return predictions;

  if (over_one) {
    throw InputError(
        "some predictions are over 1 and none is negative. If they are logits, add eval.logits=true; if they are "
        "percentages, divide them by 100");
  }
  return predictions.clamp(0, 1).logit();
}

/// `predictions` are logits, class indices or regression values. Both tensors are [graphs, targets].
Json score_targets(const DataOptions& options, const ClassScoresConfig& class_scores, const Tensor& values,
                   const Tensor& predictions) {
  const std::vector<int32_t> draws = each_once(values.size(0));
  if (type_of(options) == TargetType::kMulticlass) {
    const TensorMap rows{{"truth", values}, {"prediction", predictions}};
    const std::vector<std::string>& classes = *options.classes;
    const ClassCounter counter(rows, std::ssize(classes), class_scores.positive_among(classes));
    return score_classes(counter.tally(draws), classes, rows);
  }

  if (type_of(options) == TargetType::kBinary) {
    const auto score_column = [&](int64_t k) {
      return score_label(LabelCounter(values.select(1, k), predictions.select(1, k)).tally(draws));
    };
    return summarise_targets(by_name(*options.targets, score_column), /*unscored=*/{});
  }

  Json by_target = score_amounts(*options.targets, values, predictions);
  if (options.scaling.std) add_scaled_errors(by_target, *options.scaling.std);
  return summarise_targets(by_target, /*unscored=*/{});
}

/// The labels of a record as numbers. Errors name the record.
std::vector<double> labels_of_record(const Record& record, const DataOptions& options) {
  return naming(record.sample.name, [&] {
    if (!record.problem.empty()) throw InputError("{}", record.problem);
    return target_values(record.labels, options);
  });
}

}  // namespace

Json score_prediction_files(const Scope& root, const fs::path& truth_path, const fs::path& predictions_path) {
  DataOptions options(root["data"]);
  const ScoringOptions scoring(root["eval"]);
  const ClassScoresConfig class_scores(root["eval"]);
  root.ledger().check();

  const Reading reading{options, Reading::Purpose::kScore};
  Source truth = read_source(truth_path, reading);
  const auto names_a_target = [&](const std::string& cell) {
    return static_cast<int>(std::ranges::count(truth.targets, lowercase(cell), lowercase));
  };
  const Table table = read_table(File::on_disk(predictions_path, predictions_path.string()), names_a_target);

  if (!options.targets) keep_predicted(truth, table);
  options.targets.settle(truth.targets);
  settle_targets(options, truth, /*legacy=*/false);
  const std::vector<size_t> columns = find_predictions(table, reading);

  const NumberReader numbers(table, columns);
  const std::vector<const Record*> records = match_rows(table, truth, reading);

  // lockstep's own tables have a row for each sample that was asked about, even if it got no prediction.
  const bool is_ours = table.find("sample") && table.find("problem");
  if (!scoring.partial && !is_ours) require_whole_splits(truth, records);

  std::vector<double> known, predicted;
  for (size_t i = 0; i < records.size(); ++i) {
    std::ranges::copy(labels_of_record(*records[i], options), std::back_inserter(known));

    const TableRow& row = table.rows[i];
    for (const size_t column : columns) {
      const auto read = [&] { return read_prediction(row.cells[column], numbers, options); };
      predicted.push_back(naming(fmt::format("{}:{}", table.name, row.line), read));
    }
  }

  const Tensor values = at::tensor(known).view({std::ssize(records), std::ssize(columns)});
  Tensor predictions = at::tensor(predicted).view_as(values);

  const auto blank = (values.isfinite() & predictions.isnan()).sum().item<int64_t>();
  if (blank > 0 && !scoring.partial) {
    throw InputError("{} no prediction; to score the others alone, add eval.partial=true",
                     counted(blank, "label has", "labels have"));
  }
  values.masked_fill_(predictions.isnan(), NAN);
  if (type_of(options) == TargetType::kBinary) predictions = as_logits(predictions, scoring);

  const Json metrics = score_targets(options, class_scores, values, predictions);
  if (std::isnan(metrics.front().get<double>())) {
    throw InputError("{} is undefined: no target has predictions for {}", metrics.begin().key(),
                     type_of(options) == TargetType::kBinary ? "both positives and negatives" : "any label");
  }
  return {{"samples", values.isfinite().any(1).sum().item<int64_t>()}, {"metrics", metrics}};
}

}  // namespace lockstep::graph
