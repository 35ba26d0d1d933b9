// The interface of the graph networks. A network's config says which sparse maps it needs of each graph, and builds the
// module that applies them.
#pragma once

#include <torch/nn/module.h>

#include "optim/optimizer.h"
#include "tasks/graph/data/graph.h"
#include "tasks/graph/data/map_store.h"
#include "tasks/graph/data/options.h"

namespace lockstep::graph {

struct Network : torch::nn::Module {
  /// Returns the logits or regression outputs, of shape [graphs, outputs].
  virtual Tensor forward(const Batch& batch) = 0;

  /// How the optimizer treats the parameter with this name.
  [[nodiscard]] virtual ParameterRole role_of(const std::string&) const { return {}; }
};

struct NetworkConfig : KindSection {
  using KindSection::KindSection;

  /// Returns all the maps that the network needs of one graph. Throws if the graph is too large for them.
  [[nodiscard]] virtual GraphMaps maps_of(const Graph& graph) const = 0;

  /// Builds the network, and draws its initial weights from the CPU's generator.
  [[nodiscard]] virtual std::shared_ptr<Network> build(const DataOptions& data, int64_t outputs) const = 0;
};

std::unique_ptr<NetworkConfig> read_gine(const Scope& scope);
std::unique_ptr<NetworkConfig> read_ptensors(const Scope& scope);
std::unique_ptr<NetworkConfig> read_own_network(const Scope& scope);

/// Returns the rows of the graph, its nodes and its edges, and the map "ends", which gives each edge the sum of its two
/// nodes.
GraphMaps basic_maps(const Graph& graph);

/// Adds the map `name`, which gives the graph the sum or the mean of its rows of this `kind`.
void add_pooling(GraphMaps& maps, const std::string& name, const std::string& kind, bool mean);

}  // namespace lockstep::graph
