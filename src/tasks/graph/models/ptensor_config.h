// The P-tensor network's options, and the maps that they call for.
#pragma once

#include "tasks/graph/models/transfer.h"

namespace lockstep::graph {

/// The rows of P-tensors on cycles: of order 0, of order 1 (one for each node of each cycle) and of order 2.
inline constexpr const char *kCycle = "cycle", *kRing = "ring", *kRingPair = "ring_pair";

struct PTensorConfig : NetworkConfig {
  using NetworkConfig::NetworkConfig;

  int64_t width = option<int64_t>("width", 128, within(1, 8192), "Channels of a node, an edge and a node of a cycle.");
  int64_t layers = option<int64_t>("layers", 4, within(1, 256), "Rounds of messages.");
  double dropout = option("dropout", 0.0, share(), "Share of the channels dropped after each layer in training.");
  std::string pooling =
      option<std::string>("pooling", "sum", one_of({"sum", "mean"}), "How nodes, edges and cycles make a graph.");
  std::optional<int64_t> max_cycle =
      optional<int64_t>("max_cycle", at_least(3), "Leave out cycles of more nodes than this.");
  bool cycle_to_cycle = option("cycle_to_cycle", false, {}, "Let overlapping cycles talk to each other.");
  bool schur = option("schur", false, {}, "Filter each cycle's message along its ring, with weights for each length.");
  std::vector<int64_t> schur_sizes =
      option<std::vector<int64_t>>("schur_sizes", {5, 6}, within(3, 64), "The lengths that have such weights.");
  bool second_order =
      option("second_order", false, {},
             "Pass each layer's cycles through P-tensors of order 2, with a row for each pair of nodes.");

  /// The maps of the Schur layer: one for each length and frequency.
  [[nodiscard]] std::vector<std::pair<int64_t, int64_t>> schur_filters() const;
  static std::string schur_name(int64_t size, int64_t frequency) { return fmt::format("schur/{}/{}", size, frequency); }

  // The order-2 layer.
  [[nodiscard]] static TransferShape from_edges() { return {"from_edges", {kEdge, 0}, {kRingPair, 2}}; }
  [[nodiscard]] static TransferShape from_rings() { return {"from_rings", {kRing, 1}, {kRingPair, 2}, true}; }
  [[nodiscard]] TransferShape among_pairs() const {
    return {"among_pairs", {kRingPair, 2}, {kRingPair, 2}, !cycle_to_cycle};
  }
  [[nodiscard]] static TransferShape to_rings() { return {"to_rings", {kRingPair, 2}, {kRing, 1}, true}; }

  [[nodiscard]] GraphMaps maps_of(const Graph& graph) const override {
    return maps_with(graph, chordless_cycles(graph, max_cycle));
  }

  /// Cycles may come in any order, and each may start anywhere and run either way.
  [[nodiscard]] GraphMaps maps_with(const Graph& graph, const std::vector<Domain>& cycles) const;

  [[nodiscard]] std::shared_ptr<Network> build(const DataOptions& data, int64_t outputs) const override;
};

}  // namespace lockstep::graph
