// Keeps the sparse maps of a whole dataset on the device, and lays out batches over them. It does the job of PyTorch
// Geometric's `Batch.from_data_list`, but copies no index.
#pragma once

#include <span>

#include "kernels/sparse_rows.h"
#include "tasks/graph/data/graph_maps.h"

namespace lockstep::graph {

/// The maps of all graphs, joined into block-diagonal matrices. A batch only lists which of the dataset's rows it
/// holds, padded to one of a few sizes.
class MapStore {
 public:
  /// Adds one graph's maps. Graphs are numbered in the order in which they are added.
  void add(const GraphMaps& graph);

  /// Moves the maps to the device, after the last `add`.
  void finish(at::Device device);

  [[nodiscard]] int64_t rows_of(int64_t graph, const std::string& kind) const;

  /// The number of a graph's rows of all kinds together.
  [[nodiscard]] int64_t rows_of(int64_t graph) const;

  /// Describes a batch of these graphs, in tensors on the host:
  /// - "rows/KIND" [2, padded rows]: each row's index in the dataset, or -1 for padding; and its graph in the batch.
  /// - "shifts" [kinds, graphs]: what turns the index of a row in the dataset into its index in the batch.
  /// - "counts" [kinds]: the number of rows that are not padding.
  [[nodiscard]] TensorMap layout(std::span<const int64_t> graphs) const;

  // These take a batch that has the tensors of `layout`.
  [[nodiscard]] BatchRows rows(const TensorMap& batch, const std::string& kind) const;
  [[nodiscard]] Tensor used_rows(const TensorMap& batch, const std::string& kind) const;
  [[nodiscard]] SparseMap map(const TensorMap& batch, const std::string& name) const;

 private:
  /// A matrix in compressed sparse row (CSR) form while it grows on the host. `SetLinks` is the same on the device.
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

/// One prepared micro-batch, as a model sees it. `batch["name"](x)` applies the map of that name to the rows of `x`.
struct Batch {
  const MapStore& store;
  const TensorMap& tensors;

  [[nodiscard]] SparseMap operator[](const std::string& map) const { return store.map(tensors, map); }
  [[nodiscard]] Tensor used_rows(const std::string& kind) const { return store.used_rows(tensors, kind); }
};

}  // namespace lockstep::graph
