// The ways in which graphs lie on disk. Each reader returns nothing if the files are not in its layout.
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
  std::vector<std::string> words;  ///< The text; empty if none of them is.

  [[nodiscard]] bool is_word(size_t target) const { return !words.empty() && !words[target].empty(); }

  /// As the name of a class; empty if it is missing.
  [[nodiscard]] std::string text(size_t target) const;
};

struct Record {
  Sample sample;
  Graph graph;
  std::optional<std::string> smiles;  ///< In place of `graph`, until it is featurised.
  Labels labels;
  std::vector<std::pair<std::string, std::string>> cells;  ///< A table's other columns, for the predictions.
  std::string problem;
  std::string bound;    ///< What a column of relations says, if its value is not exact.
  std::string novelty;  ///< What it has that training never saw.
};

/// The widths of `Features`.
struct Columns {
  int64_t labels = 0, attributes = 0;
  bool degrees = false;  ///< The labels are a node's degree, or those of an edge's two ends.

  bool operator==(const Columns&) const = default;
};

struct Source {
  std::vector<Record> records;
  std::vector<std::string> targets;
  Columns nodes, edges;
  bool molecules = false;      ///< With OGB's features.
  bool class_numbers = false;  ///< The target's numbers are classes, whatever they look like.
  std::string group_column;
};

/// What is being read, and what for.
struct Reading {
  enum class Purpose : uint8_t { kTrain, kEvaluate, kPredict, kScore };

  const DataOptions& options;
  Purpose purpose;
  std::string split = "given";           ///< `data.split`. One that cuts anew sets the data's own splits aside.
  const DataRequest* request = nullptr;  ///< Null for `lockstep score`.

  [[nodiscard]] bool legacy() const { return request != nullptr && request->legacy; }

  [[nodiscard]] bool labelled() const { return purpose != Purpose::kPredict; }
  [[nodiscard]] bool wants_own_splits() const {
    return purpose == Purpose::kTrain && (split == "given" || split == "none");
  }
};

std::optional<Source> read_tables(const std::vector<File>& files, const Reading& reading);
std::optional<Source> read_ogb(const std::vector<File>& files, const Reading& reading);
std::optional<Source> read_tu(const std::vector<File>& files, const Reading& reading);

/// The graphs under `path`, in the layout that `data.format` names or else the first that fits. Never empty.
Source read_source(const fs::path& path, const Reading& reading);

// For the readers of folders:

/// The file whose name ends so, before any suffix of compression.
const File* find_file(const std::vector<File>& files, const std::string& ending);

/// A record for each of `count` graphs, with the targets in the rows of `labels`, if that is given.
Source numbered_graphs(int64_t count, const NumberRows* labels, std::vector<std::string> names, const Reading& reading);

/// Adds `row` of a file of labels, or of one of attributes.
void add_labels(Features& features, const NumberRows& file, int64_t row);
void add_attributes(Features& features, const NumberRows& file, int64_t row);

}  // namespace lockstep::graph
