// The options of the P-tensor network, and the sparse maps that it needs of each graph. ptensors.cpp has the network.
#pragma once

#include "tasks/graph/models/transfer.h"

namespace lockstep::graph {

/// The kinds of rows of P-tensors on cycles. Order 0 has one row per cycle. Order 1, a ring, has one per node of each
/// cycle. Order 2 has one per pair of nodes of each cycle.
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

  /// Returns the cycle length and the frequency of each map of the Schur layer.
  [[nodiscard]] std::vector<std::pair<int64_t, int64_t>> schur_filters() const;
  static std::string schur_name(int64_t size, int64_t frequency) { return fmt::format("schur/{}/{}", size, frequency); }

  // The four transfers of the second-order layer.
  [[nodiscard]] static TransferShape from_edges() {
    return {.name = "from_edges", .source = {kEdge, 0}, .target = {kRingPair, 2}};
  }
  [[nodiscard]] static TransferShape from_rings() {
    return {.name = "from_rings", .source = {kRing, 1}, .target = {kRingPair, 2}, .linmaps = true};
  }
  [[nodiscard]] TransferShape among_pairs() const {
    return {.name = "among_pairs", .source = {kRingPair, 2}, .target = {kRingPair, 2}, .linmaps = !cycle_to_cycle};
  }
  [[nodiscard]] static TransferShape to_rings() {
    return {.name = "to_rings", .source = {kRingPair, 2}, .target = {kRing, 1}, .linmaps = true};
  }

  [[nodiscard]] GraphMaps maps_of(const Graph& graph) const override {
    return maps_with(graph, chordless_cycles(graph, max_cycle));
  }

  /// Like `maps_of`, for given cycles. They may come in any order, and each may start anywhere and run either way.
  [[nodiscard]] GraphMaps maps_with(const Graph& graph, const std::vector<Domain>& cycles) const;

  [[nodiscard]] std::shared_ptr<Network> build(const DataOptions& data, int64_t outputs) const override;
};

}  // namespace lockstep::graph
