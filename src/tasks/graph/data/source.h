// The readers of the layouts in which graphs lie on disk: tables of SMILES, OGB folders and TUDataset folders.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "data/data_request.h"
#include "data/dataset.h"
#include "formats/file_tree.h"
#include "formats/number_rows.h"
#include "tasks/graph/data/graph.h"
#include "tasks/graph/data/options.h"

namespace lockstep::graph {

/// The targets of one graph, as the file has them.
struct Labels {
  std::vector<double> numbers;     ///< NaN where one is missing or is text.
  std::vector<std::string> words;  ///< The text of those that are text. The vector is empty if none is.

  [[nodiscard]] bool is_word(size_t target) const { return !words.empty() && !words[target].empty(); }

  /// Returns a target as the name of a class, or an empty string if it is missing.
  [[nodiscard]] std::string text(size_t target) const;
};

/// One graph and its targets, as a reader found them.
struct Record {
  Sample sample;
  Graph graph;
  std::optional<std::string> smiles;  ///< In place of `graph`, until it is featurised.
  Labels labels;
  std::vector<std::pair<std::string, std::string>> cells;  ///< A table's other columns, for the predictions.
  std::string problem;                                     ///< Why it cannot be used; empty if it can.
  std::string bound;    ///< What a column of relations says, if the target is only a bound such as "> 10".
  std::string novelty;  ///< What it has that training never saw, such as an element.
};

/// The numbers of columns in `Features`.
struct Columns {
  int64_t labels = 0, attributes = 0;
  bool degrees = false;  ///< The labels are a node's degree, or those of an edge's two ends.

  bool operator==(const Columns&) const = default;
};

/// All that was read from one of the paths in `data.path`.
struct Source {
  std::vector<Record> records;
  std::vector<std::string> targets;
  Columns nodes, edges;
  bool molecules = false;      ///< The graphs are molecules with OGB's atom and bond features.
  bool class_numbers = false;  ///< The target's numbers are classes, whatever they look like.
  std::string group_column;
};

/// The options of a reader, and the command that it reads for.
struct Reading {
  enum class Purpose : uint8_t { kTrain, kEvaluate, kPredict, kScore };

  const DataOptions& options;
  Purpose purpose;
  std::string split = "given";           ///< `data.split`. If that cuts anew, the data's own splits are ignored.
  const DataRequest* request = nullptr;  ///< Null for `lockstep score`.

  [[nodiscard]] bool legacy() const { return request != nullptr && request->legacy; }

  [[nodiscard]] bool labelled() const { return purpose != Purpose::kPredict; }
  [[nodiscard]] bool wants_own_splits() const {
    return purpose == Purpose::kTrain && (split == "given" || split == "none");
  }
};

// One reader per layout. Each returns nothing if the files are not in its layout.
std::optional<Source> read_tables(const std::vector<File>& files, const Reading& reading);
std::optional<Source> read_ogb(const std::vector<File>& files, const Reading& reading);
std::optional<Source> read_tu(const std::vector<File>& files, const Reading& reading);

/// Reads `path` in the layout that `data.format` names, or else in the first that fits. Throws if it has no graphs.
Source read_source(const fs::path& path, const Reading& reading);

// The readers of OGB and TUDataset share the rest.

/// Finds the file whose path ends with `ending`, perhaps followed by ".gz". Returns null if there is none, and throws
/// if there are several.
const File* find_file(const std::vector<File>& files, const std::string& ending);

/// Makes a record with an empty graph for each of `count` graphs. Unless `labels` is null, its rows are their targets,
/// and its columns have these `names`.
Source numbered_graphs(int64_t count, const NumberRows* labels, std::vector<std::string> names, const Reading& reading);

/// These append one `row` of a file of labels, or of a file of attributes.
void add_labels(Features& features, const NumberRows& file, int64_t row);
void add_attributes(Features& features, const NumberRows& file, int64_t row);

}  // namespace lockstep::graph
