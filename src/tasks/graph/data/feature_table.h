#pragma once

#include "tasks/graph/data/source.h"

namespace lockstep::graph {

/// The features of all nodes of a set, or of all its edges. A batch of them is a matrix with a column for each value
/// of each label, and one for each attribute. Its product with stacked tables is the sum of the embeddings, and the
/// gradient of that is a product too, where a lookup would need a scatter.
class FeatureTable {
 public:
  /// `side` is `&Graph::nodes` or `&Graph::edges`, and `noun` its name.
  FeatureTable(FeatureOptions& options, Features Graph::* side, const char* noun)
      : options_(options), side_(side), noun_(noun) {}

  /// Settles the options, and refuses columns that do not fit them. Labels have the `known_sizes`, if there are any.
  void settle(const Columns& columns, const std::vector<Record>& records, std::span<const int64_t> known_sizes);

  /// Throws the cause if a label has no embedding.
  void check(const Graph& graph) const;

  void add(const Graph& graph);

  /// Records the values that these graphs have, counted in the order in which they were added.
  void note_seen(const SampleIds& places);

  /// A column and a value of that graph which training has not seen, if it has one.
  [[nodiscard]] std::optional<std::pair<size_t, int32_t>> find_unseen(int64_t place) const;

  void finish(at::Device device);

  /// The matrix for these rows of the set. Padding gets some other row's.
  [[nodiscard]] Tensor gather(const Tensor& origin) const;

 private:
  /// The number of a value among those of all columns. `index` is its place in `added_.labels`.
  [[nodiscard]] int64_t number_of(size_t index) const;

  FeatureOptions& options_;
  Features Graph::* side_;
  const char* noun_;
  Columns columns_;
  Features added_;
  std::vector<size_t> starts_{0};  // Of each graph in `added_.labels`.
  Tensor labels_, attributes_;
  Tensor value_of_column_;
};

}  // namespace lockstep::graph
