#pragma once

#include <torch/nn/module.h>

#include "tasks/graph/data/graph.h"
#include "tasks/graph/data/map_store.h"
#include "tasks/graph/data/options.h"

namespace lockstep::graph {

struct Network : torch::nn::Module {
  /// [graphs, outputs]
  virtual Tensor forward(const Batch& batch) = 0;
};

struct NetworkConfig : KindSection {
  using KindSection::KindSection;

  /// All that the network needs of a graph's structure. Throws the cause if that is too much.
  [[nodiscard]] virtual GraphMaps maps_of(const Graph& graph) const = 0;

  /// Draws the weights from the CPU generator.
  [[nodiscard]] virtual std::shared_ptr<Network> build(const DataOptions& data, int64_t outputs) const = 0;
};

std::unique_ptr<NetworkConfig> read_gine(const Scope& scope);
std::unique_ptr<NetworkConfig> read_ptensors(const Scope& scope);
std::unique_ptr<NetworkConfig> read_own_network(const Scope& scope);

/// The graph, its nodes and its edges, and the map "ends" that gives an edge the sum of its two nodes.
GraphMaps basic_maps(const Graph& graph);

/// Adds the map `name`, which gives the graph the sum or the mean of its rows of this `kind`.
void add_pooling(GraphMaps& maps, const std::string& name, const std::string& kind, bool mean);

}  // namespace lockstep::graph
