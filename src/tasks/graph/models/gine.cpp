// GINE (Hu et al., 2020) with an optional virtual node, in the form and under the weight names of OGB's example.
#include "kernels/dropout.h"
#include "tasks/graph/models/layers.h"

namespace lockstep::graph {
namespace {

struct GineConfig : NetworkConfig {
  using NetworkConfig::NetworkConfig;

  int64_t width = option<int64_t>("width", 300, within(1, 8192), "Channels of a node.");
  int64_t layers = option<int64_t>("layers", 5, within(2, 256), "Rounds of messages.");
  double dropout = option("dropout", 0.5, share(), "Share of the channels dropped after each layer in training.");
  std::string pooling =
      option<std::string>("pooling", "mean", one_of({"mean", "sum", "max"}), "How nodes make a graph.");
  bool virtual_node = option("virtual_node", false, {}, "Add a node that talks to all others of its graph.");
  bool residual = option("residual", false, {}, "Add each layer's input to its output.");

  [[nodiscard]] GraphMaps maps_of(const Graph& graph) const override {
    GraphMaps maps = basic_maps(graph);
    if (virtual_node || pooling != "mean") add_pooling(maps, "sum", kNode, /*mean=*/false);
    if (pooling == "mean") add_pooling(maps, "mean", kNode, /*mean=*/true);
    return maps;
  }

  [[nodiscard]] std::shared_ptr<Network> build(const DataOptions& data, int64_t outputs) const override;
};

/// One convolution: MLP((1 + eps) x_i + the sum over the neighbours j of ReLU(x_j + e_ij)).
class GineConv {
 public:
  GineConv(Module& module, const FeatureOptions& edges, int64_t width)
      : epsilon_(module.register_parameter("eps", at::zeros(1))),
        mlp_(add_container(module, "mlp")),
        up_(*mlp_, kNode, std::vector{width, 2 * width}, Mlp::Options{.bias = true}),
        down_(*mlp_, "3", 2 * width, width, /*bias=*/true),
        bonds_(module, "bond_encoder", "bond", edges, width) {}

  Tensor operator()(const Batch& batch, const Tensor& x) const {
    const Tensor messages =
        edge_messages(batch["ends"].transposed(), x, bonds_(batch.tensors.at("edges")), sparse_backend_for(x));
    return down_(up_(batch, blend(x, epsilon_, messages)), batch.used_rows(kNode));
  }

 private:
  Tensor epsilon_;
  std::shared_ptr<Module> mlp_;
  Mlp up_;
  Linear down_;
  Encoder bonds_;
};

/// Max pooling over each graph's nodes. It is computed as the mean of the nodes that reach the maximum, so that its
/// gradient needs only the sparse maps.
Tensor max_pool(const SparseMap& sum, const Tensor& x) {
  // Padding goes to a spare row after those of the graphs.
  const int64_t graphs = sum.target.origin.size(0);
  const Tensor owner =
      at::where(sum.source.origin < 0, graphs, sum.source.graph).to(at::kLong).unsqueeze(1).expand_as(x);
  const Tensor top =
      x.new_zeros({graphs + 1, x.size(1)}).scatter_reduce_(0, owner, x.detach(), "amax", /*include_self=*/false);

  const Tensor reaches = (x == sum.transposed()(top)).type_as(x);
  return sum(x * reaches) / sum(reaches).clamp_min(1);
}

class Gine : public Network {
 public:
  Gine(const GineConfig& config, const DataOptions& data, int64_t outputs)
      : config_(config),
        trunk_(add_container(*this, "gnn_node")),
        atoms_(*trunk_, "atom_encoder", "atom", data.nodes, config.width),
        head_(*this, "graph_pred_linear", config.width, outputs, /*bias=*/true) {
    const int64_t width = config.width;
    const auto convs = add_container(*trunk_, "convs");
    const auto norms = add_container(*trunk_, "batch_norms");
    for (int64_t i = 0; i < config.layers; ++i) {
      convs_.emplace_back(*add_container(*convs, std::to_string(i)), data.edges, width);
      norms_.emplace_back(*norms, std::to_string(i), kNode, width);
    }
    if (config.virtual_node) add_virtual_node();
  }

  Tensor forward(const Batch& batch) override {
    const auto add_residual = [&](const Tensor& output, const Tensor& input) {
      return config_.residual ? output + input : output;
    };

    // `h` is [nodes, width], and `virtual_node` is [graphs, width].
    Tensor h = atoms_(batch.tensors.at("nodes"));
    const double dropout = is_training() ? config_.dropout : 0;
    Dropouts dropouts(dropout, Kernel::kNormAct, h);
    Tensor virtual_node;
    if (config_.virtual_node) virtual_node = virtual_start_.expand({batch.tensors.at("shifts").size(1), -1});

    for (size_t i = 0; i < convs_.size(); ++i) {
      const bool last = i + 1 == convs_.size();
      const Tensor input = config_.virtual_node ? h + batch["sum"].transposed()(virtual_node) : h;
      const Activation activation = last ? Activation::kNone : Activation::kRelu;
      h = add_residual(norms_[i](batch, convs_[i](batch, input), activation, dropouts.next()), input);

      if (config_.virtual_node && !last) {
        const Tensor update = dropout_rows(virtual_mlps_[i](batch, virtual_node + batch["sum"](input)), dropout);
        virtual_node = add_residual(update, virtual_node);
      }
    }

    const Tensor pooled = config_.pooling == "max" ? max_pool(batch["sum"], h) : batch[config_.pooling](h);
    return head_(pooled);
  }

  [[nodiscard]] ParameterRole role_of(const std::string& name) const override {
    return {.is_embedding = Encoder::is_table(name) || name.ends_with("virtualnode_embedding.weight"),
            .is_clipped_output_weight = name == "graph_pred_linear.weight"};
  }

 private:
  void add_virtual_node() {
    const int64_t width = config_.width;
    virtual_start_ =
        add_container(*trunk_, "virtualnode_embedding")->register_parameter("weight", at::zeros({1, width}));

    const auto mlps = add_container(*trunk_, "mlp_virtualnode_list");
    for (int64_t i = 0; i + 1 < config_.layers; ++i) {
      virtual_mlps_.emplace_back(*add_container(*mlps, std::to_string(i)), kGraph, std::vector{width, 2 * width, width},
                                 Mlp::Options{.bias = true});
    }
  }

  const GineConfig& config_;
  std::shared_ptr<Module> trunk_;
  Encoder atoms_;
  Linear head_;
  std::vector<GineConv> convs_;
  std::vector<RowNorm> norms_;
  Tensor virtual_start_;
  std::vector<Mlp> virtual_mlps_;
};

std::shared_ptr<Network> GineConfig::build(const DataOptions& data, int64_t outputs) const {
  return std::make_shared<Gine>(*this, data, outputs);
}

}  // namespace

std::unique_ptr<NetworkConfig> read_gine(const Scope& scope) { return std::make_unique<GineConfig>(scope); }

}  // namespace lockstep::graph
