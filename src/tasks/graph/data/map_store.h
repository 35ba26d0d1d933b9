#pragma once

#include <span>

#include "kernels/sparse_rows.h"
#include "tasks/graph/data/graph_maps.h"

namespace lockstep::graph {

/// The maps of all graphs of a set, end to end on the device. They are never copied into a batch, which only lists the
/// set's rows that it holds, padded to a bucket's sizes.
class MapStore {
 public:
  /// Graphs are numbered in the order in which they are added.
  void add(const GraphMaps& graph);
  void finish(at::Device device);

  [[nodiscard]] int64_t rows_of(int64_t graph, const std::string& kind) const;

  /// Of all kinds.
  [[nodiscard]] int64_t rows_of(int64_t graph) const;

  /// On the host: "rows/KIND" [2, padded rows], "shifts" [kinds, graphs] and "counts" [kinds].
  [[nodiscard]] TensorMap layout(std::span<const int64_t> graphs) const;

  // Of a batch that has those tensors:
  [[nodiscard]] BatchRows rows(const TensorMap& batch, const std::string& kind) const;
  [[nodiscard]] Tensor used_rows(const TensorMap& batch, const std::string& kind) const;
  [[nodiscard]] SparseMap map(const TensorMap& batch, const std::string& name) const;

 private:
  /// `SetLinks` while it grows.
  struct Compressed {
    std::vector<int32_t> start{0}, column;
    std::vector<double> weight;  ///< Shorter than `column` if the rest are 1.

    void append(std::vector<LinkList::Link> links, int64_t rows, int32_t first_column);
    SetLinks release(at::Device device);
  };

  struct Map {
    std::string target, source;
    Compressed growing_by_target, growing_by_source;
    SetLinks by_target, by_source;
  };

  [[nodiscard]] std::map<std::string, int64_t> bucket(const std::map<std::string, int64_t>& counts) const;
  [[nodiscard]] int64_t index_of(const std::string& kind) const {
    return std::distance(starts_.begin(), starts_.find(kind));
  }

  std::map<std::string, std::vector<int32_t>> starts_;  // By kind: each graph's first row, and then the end.
  std::map<std::string, Map> maps_;
};

/// One prepared micro-batch, as a model sees it.
struct Batch {
  const MapStore& store;
  const TensorMap& tensors;

  [[nodiscard]] SparseMap operator[](const std::string& map) const { return store.map(tensors, map); }
  [[nodiscard]] Tensor used_rows(const std::string& kind) const { return store.used_rows(tensors, kind); }
};

}  // namespace lockstep::graph
