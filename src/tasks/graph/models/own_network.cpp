// Runs a user's graph network, on the batch that python/lockstep/own/graphs.py describes.
#include "models/own/module.h"
#include "tasks/graph/models/network.h"

namespace lockstep::graph {
namespace {

/// The number of columns in the matrix of features.
int64_t width_of(const FeatureOptions& features) {
  return std::accumulate(features.sizes->begin(), features.sizes->end(), *features.attributes);
}

/// Appends one row that is filled with `value`.
Tensor with_blank_row(const Tensor& rows, const at::Scalar& value) {
  return rows.dim() == 1 ? at::constant_pad_nd(rows, {0, 1}, value) : at::constant_pad_nd(rows, {0, 0, 0, 1}, value);
}

class OwnNetwork : public Network {
 public:
  explicit OwnNetwork(std::shared_ptr<OwnModule> module) : module_(std::move(module)) { module_->lend_state(*this); }

  [[nodiscard]] ParameterRole role_of(const std::string& name) const override { return module_->role_of(name); }

  // All padding belongs to one extra graph, and padded edges join one extra node to itself.
  Tensor forward(const Batch& batch) override {
    const SparseMap ends = batch["ends"];
    const BatchRows& edges = ends.target;
    const BatchRows& nodes = ends.source;
    const int64_t graphs = nodes.shift.size(0);
    const int64_t extra_node = nodes.origin.size(0);
    const Tensor real_nodes = nodes.origin >= 0;
    const Tensor real_edges = edges.origin >= 0;

    // The columns of the map "ends" are the two nodes of each edge of the dataset. `index` is [2, edges] in the batch.
    const Tensor in_set = ends.by_target.column.numel() > 0 ? ends.by_target.column : edges.origin.new_zeros(2);
    const Tensor pairs = in_set.view({-1, 2}).index_select(0, edges.origin.clamp_min(0)).t();
    const Tensor index =
        at::where(real_edges, pairs + nodes.shift.index_select(0, edges.graph), extra_node).to(at::kLong);

    // As in PyTorch Geometric, each edge is given in both directions.
    const Tensor x = with_blank_row(batch.tensors.at("nodes") * real_nodes.unsqueeze(1), 0);
    const Tensor edge_features = (batch.tensors.at("edges") * real_edges.unsqueeze(1)).repeat({2, 1});
    const Tensor edge_index = at::cat({index, index.flip(0)}, 1);
    const Tensor node_graph = with_blank_row(at::where(real_nodes, nodes.graph, graphs), graphs).to(at::kLong);
    const Tensor node_mask = with_blank_row(real_nodes, 0);
    const Tensor edge_mask = real_edges.repeat(2);

    const Tensor one_for_each_graph = node_mask.new_empty(graphs + 1);  // Only its length is used.

    const std::vector fields{x, edge_features, edge_index, node_graph, node_mask, edge_mask, one_for_each_graph};
    return module_->run(fields, is_training())[0].narrow(0, 0, graphs).type_as(x);
  }

 private:
  std::shared_ptr<OwnModule> module_;
};

struct NetworkFileConfig : NetworkConfig {
  using NetworkConfig::NetworkConfig;

  [[nodiscard]] GraphMaps maps_of(const Graph& graph) const override { return basic_maps(graph); }

  [[nodiscard]] std::shared_ptr<Network> build(const DataOptions& data, int64_t outputs) const override {
    auto module = ModuleFile(file).open({"graph network"});
    const Json& facts = module->facts();
    if (facts.at("widths") != Json{width_of(data.nodes), width_of(data.edges)} || facts.at("outputs") != outputs) {
      module->refuse(
          fmt::format("takes {} features per node and {} per edge, and has {} outputs; this data needs {}, {} and {}",
                      to_text(facts.at("widths")[0]), to_text(facts.at("widths")[1]), to_text(facts.at("outputs")),
                      width_of(data.nodes), width_of(data.edges), outputs));
    }

    TiedWeights(weights).record(*module);
    return std::make_shared<OwnNetwork>(std::move(module));
  }

  ModuleFile file{scope()};
  TiedWeights weights{scope()};
};

}  // namespace

std::unique_ptr<NetworkConfig> read_own_network(const Scope& scope) {
  return std::make_unique<NetworkFileConfig>(scope);
}

}  // namespace lockstep::graph
