// A user's graph network, over the batch that python/lockstep/own/graphs.py describes.
#include "models/script/script.h"
#include "tasks/graph/models/network.h"

namespace lockstep::graph {
namespace {

int64_t width_of(const FeatureOptions& features) {
  return std::accumulate(features.sizes->begin(), features.sizes->end(), *features.attributes);
}

Tensor with_blank_row(const Tensor& rows, const at::Scalar& value) {
  return rows.dim() == 1 ? at::constant_pad_nd(rows, {0, 1}, value) : at::constant_pad_nd(rows, {0, 0, 0, 1}, value);
}

class OwnNetwork : public Network {
 public:
  explicit OwnNetwork(std::shared_ptr<Script> script) : script_(std::move(script)) { script_->lend_state(*this); }

  // All padding belongs to one more graph, and padded edges join one more node to itself.
  Tensor forward(const Batch& batch) override {
    const SparseMap ends = batch["ends"];
    const BatchRows &edges = ends.target, &nodes = ends.source;
    const int64_t graphs = nodes.shift.size(0), spare = nodes.origin.size(0);
    const Tensor real_nodes = nodes.origin >= 0, real_edges = edges.origin >= 0;
    const Tensor in_set = ends.by_target.column.numel() > 0 ? ends.by_target.column : edges.origin.new_zeros(2);
    const Tensor pairs = in_set.view({-1, 2}).index_select(0, edges.origin.clamp_min(0)).t();
    const Tensor index = at::where(real_edges, pairs + nodes.shift.index_select(0, edges.graph), spare).to(at::kLong);
    const Tensor x = with_blank_row(batch.tensors.at("nodes") * real_nodes.unsqueeze(1), 0);
    const c10::IValue argument = script_->as_argument(
        {x, (batch.tensors.at("edges") * real_edges.unsqueeze(1)).repeat({2, 1}), at::cat({index, index.flip(0)}, 1),
         with_blank_row(at::where(real_nodes, nodes.graph, graphs), graphs).to(at::kLong),
         with_blank_row(real_nodes, 0), real_edges.repeat(2), graphs + 1});
    return script_->run({argument}, x, is_training()).toTensor().narrow(0, 0, graphs).type_as(x);
  }

 private:
  std::shared_ptr<Script> script_;
};

struct NetworkFileConfig : NetworkConfig {
  using NetworkConfig::NetworkConfig;

  [[nodiscard]] GraphMaps maps_of(const Graph& graph) const override { return basic_maps(graph); }

  [[nodiscard]] std::shared_ptr<Network> build(const DataOptions& data, int64_t outputs) const override {
    auto script = ScriptFile(file).open({"graph network"});
    const Json& facts = script->facts();
    if (facts.at("widths") != Json{width_of(data.nodes), width_of(data.edges)} || facts.at("outputs") != outputs) {
      script->refuse(
          fmt::format("takes {} features a node and {} an edge, and has {} outputs; this data needs {}, {} and {}",
                      to_text(facts.at("widths")[0]), to_text(facts.at("widths")[1]), to_text(facts.at("outputs")),
                      width_of(data.nodes), width_of(data.edges), outputs));
    }
    return std::make_shared<OwnNetwork>(std::move(script));
  }

  ScriptFile file{scope()};
};

}  // namespace

std::unique_ptr<NetworkConfig> read_own_network(const Scope& scope) {
  return std::make_unique<NetworkFileConfig>(scope);
}

}  // namespace lockstep::graph
