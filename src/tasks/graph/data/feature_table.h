// Keeps the input features of all nodes, or of all edges, of a dataset on the device, and gathers them into batches.
#pragma once

#include "tasks/graph/data/source.h"

namespace lockstep::graph {

/// A batch of features is a matrix with one-hot columns for each label, and then one column per attribute. Its product
/// with the stacked embedding tables is the sum of the embeddings. The gradient of that is a matrix product too, where
/// that of a lookup would need a scatter.
///
/// Call `settle`, then `add` for each graph, then `finish`, and then `gather` for each batch.
class FeatureTable {
 public:
  /// `side` is `&Graph::nodes` or `&Graph::edges`, and `noun` names one of them in messages.
  FeatureTable(FeatureOptions& options, Features Graph::* side, const char* noun)
      : options_(options), side_(side), noun_(noun) {}

  /// Settles the options from the data, and throws if its columns do not fit them. The first label columns have the
  /// `known_sizes`, if there are any.
  void settle(const Columns& columns, const std::vector<Record>& records, std::span<const int64_t> known_sizes);

  /// Throws if one of the graph's labels has no embedding.
  void check(const Graph& graph) const;

  void add(const Graph& graph);

  /// Records in the options which label values these graphs have. `places` number the graphs in the order of `add`.
  void note_seen(const SampleIds& places);

  /// Returns the column and the value of a label of that graph which training has not seen, if it has one.
  [[nodiscard]] std::optional<std::pair<size_t, int32_t>> find_unseen(int64_t place) const;

  /// Moves the features to the device.
  void finish(at::Device device);

  /// Returns the matrix for these rows of the dataset. Padding, whose `origin` is -1, gets a copy of row 0.
  [[nodiscard]] Tensor gather(const Tensor& origin) const;

 private:
  /// The number of a value among those of all columns. `index` is its place in `added_.labels`.
  [[nodiscard]] int64_t number_of(size_t index) const;

  FeatureOptions& options_;
  Features Graph::* side_;
  const char* noun_;
  Columns columns_;
  Features added_;
  std::vector<size_t> starts_{0};  // Where each graph starts in `added_.labels`, and then where the last ends.
  Tensor labels_, attributes_;
  Tensor value_of_column_;  // The label value that each one-hot column stands for.
};

}  // namespace lockstep::graph
