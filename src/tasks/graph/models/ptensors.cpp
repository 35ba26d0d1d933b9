// The P-tensor network on nodes, edges and cycles (Hands, Sun and Kondor, 2024), under its authors' weight names.
// ptensor_config.cpp says what each of its sparse maps does. `blend(x, epsilon, y)` is (1 + epsilon) x + y, and `d` is
// the number of channels.
#include "kernels/dropout.h"
#include "tasks/graph/models/ptensor_config.h"

namespace lockstep::graph {
namespace {

/// The hidden states, each [rows, d]. Nodes and edges are P-tensors of order 0, and the rings of cycles of order 1.
struct States {
  Tensor nodes, edges, rings;
};

Tensor add_epsilon(Module& module, const char* name) { return module.register_parameter(name, at::zeros({})); }

/// Gives each row of a ring its cycle's row.
Tensor to_rings(const Batch& batch, const Tensor& cycles) { return batch["ring_sum"].transposed()(cycles); }

/// Passes messages between nodes and edges.
class NodeEdge {
 public:
  NodeEdge(Module& module, int64_t d)
      : node_epsilon_(add_epsilon(module, "epsilon1")),
        edge_epsilon_(add_epsilon(module, "epsilon2")),
        message_(module, "lvl_mlp_1", kEdge, {2 * d, d}),
        node_mlp_(module, "lvl_mlp_2", kNode, {d, 2 * d, d}),
        edge_mlp_(module, "lift_mlp", kEdge, {d, 2 * d, d}) {}

  /// Returns the new states of the nodes and of the edges.
  std::pair<Tensor, Tensor> operator()(const Batch& batch, const States& in) const {
    const SparseMap ends = batch["ends"];
    const Tensor lifted = ends(in.nodes);
    const Tensor messages = message_(batch, std::vector{lifted, in.edges});
    return {node_mlp_(batch, blend(in.nodes, node_epsilon_, ends.transposed()(messages))),
            edge_mlp_(batch, blend(in.edges, edge_epsilon_, lifted))};
  }

 private:
  Tensor node_epsilon_, edge_epsilon_;
  Mlp message_, node_mlp_, edge_mlp_;
};

/// Passes messages between edges and the cycles that they lie on.
class EdgeCycle {
 public:
  EdgeCycle(Module& module, int64_t d, std::vector<std::pair<int64_t, int64_t>> filters)
      : filters_(std::move(filters)),
        edge_epsilon_(add_epsilon(module, "epsilon1_1")),
        local_epsilon_(add_epsilon(module, "epsilon1_2")),
        ring_epsilon_(add_epsilon(module, "epsilon2")),
        message_(module, "lvl_mlp_1", kRing, {3 * d, d}),
        edge_mlp_(module, "lvl_mlp_2", kEdge, {d, 2 * d, d}),
        ring_mlp_(module, "lift_mlp", kRing, {filters_.empty() ? 2 * d : 3 * d, 2 * d, d}) {
    if (!filters_.empty()) schur_.emplace(module, "schur", std::ssize(filters_) * 2 * d, d);
  }

  /// Returns the new states of the edges and of the rings.
  std::pair<Tensor, Tensor> operator()(const Batch& batch, const States& in) const {
    // `halves` gives a ring's row half of each of its node's two edges. So a ring's sum has each edge once, and the
    // transpose gives an edge the mean of its two rows.
    const SparseMap halves = batch["ring_edges"];
    const SparseMap mean = batch["ring_mean"];
    const SparseMap spread = batch["ring_sum"].transposed();

    // Lift the edges to the rings: `local` has each row's own edges, and `whole` all the edges of each cycle.
    const Tensor local = halves(in.edges);
    const Tensor whole = batch["ring_sum"](local);

    // An edge hears from the rows at its own ends, and from the whole of each of its cycles.
    const Tensor messages = message_(batch, {local, in.rings}, whole, spread);
    const Tensor from_cycles =
        blend(batch["edge_rings"](messages), local_epsilon_, halves.transposed()(to_rings(batch, mean(messages))));

    std::vector ring_input{blend(in.rings, ring_epsilon_, local)};
    if (schur_) {
      const Tensor lifted = at::cat({local, spread(whole)}, 1);
      std::vector<Tensor> filtered;
      filtered.reserve(filters_.size());
      for (const auto& [size, frequency] : filters_) {
        filtered.push_back(batch[PTensorConfig::schur_name(size, frequency)](lifted));
      }
      ring_input.push_back((*schur_)(filtered, batch.used_rows(kRing)));
    }

    return {edge_mlp_(batch, blend(in.edges, edge_epsilon_, from_cycles)),
            ring_mlp_(batch, ring_input, blend(mean(in.rings), ring_epsilon_, whole), spread)};
  }

 private:
  std::vector<std::pair<int64_t, int64_t>> filters_;
  Tensor edge_epsilon_, local_epsilon_, ring_epsilon_;
  Mlp message_, edge_mlp_, ring_mlp_;
  std::optional<Linear> schur_;
};

/// Passes messages between overlapping cycles.
class CycleCycle {
 public:
  CycleCycle(Module& transfer, Module& mlp, int64_t d)
      : on_shared_(transfer, "tf_intersect", 3 * d, 2 * d),
        on_whole_(transfer, "tf_invariant", 2 * d, 2 * d),
        own_row_(transfer, "linmaps_id", d, 2 * d),
        own_mean_(transfer, "linmaps_invariant", d, 2 * d),
        norm_(mlp, "0", kRing, 2 * d),
        mlp_(mlp, kRing, std::vector{2 * d, d}, Mlp::Options{.first_number = 2}) {}

  Tensor operator()(const Batch& batch, const Tensor& rings) const {
    const SparseMap touching = batch["touching"];
    const Tensor means = batch["ring_mean"](rings);

    // `shared` goes only to the rows at the nodes that two cycles share, and `whole` to all rows of a cycle.
    const Tensor shared = at::cat({batch["same_node"](rings), batch["shared_nodes"](rings), touching(means)}, 1);
    const Tensor whole = at::cat({touching.transposed()(rings), batch["overlapping"](means)}, 1);
    return mlp_(batch, norm_(batch, on_shared_(shared) + own_row_(rings) +
                                        to_rings(batch, on_whole_(whole) + own_mean_(means))));
  }

 private:
  Linear on_shared_, on_whole_, own_row_, own_mean_;
  RowNorm norm_;
  Mlp mlp_;
};

/// Lifts edges and rings to pairs of a cycle's nodes, mixes those, and brings them back to the rings.
class SecondOrder {
 public:
  SecondOrder(Module& module, const PTensorConfig& config)
      : from_edges_(module, PTensorConfig::from_edges(), config.width),
        from_rings_(module, PTensorConfig::from_rings(), config.width),
        among_pairs_(module, config.among_pairs(), config.width),
        to_rings_(module, PTensorConfig::to_rings(), config.width),
        lifted_norm_(module, "lifted_norm", kRingPair, config.width),
        mixed_norm_(module, "mixed_norm", kRingPair, config.width),
        norm_(module, "norm", kRing, config.width) {}

  Tensor operator()(const Batch& batch, const States& in) const {
    const Tensor pairs = lifted_norm_(batch, from_edges_(batch, in.edges) + from_rings_(batch, in.rings));
    return norm_(batch, to_rings_(batch, mixed_norm_(batch, among_pairs_(batch, pairs))));
  }

 private:
  Transfer from_edges_, from_rings_, among_pairs_, to_rings_;
  RowNorm lifted_norm_, mixed_norm_, norm_;
};

/// One round of messages. Its parts all read the same input, and an MLP merges their results for each kind of row.
class PTensorLayer {
 public:
  PTensorLayer(Module& module, const PTensorConfig& config)
      : node_edge_(*add_container(module, "node_edge"), config.width),
        edge_cycle_(*add_container(module, "edge_cycle"), config.width, config.schur_filters()),
        edge_mlp_(module, "mlp", kEdge, {2 * config.width, config.width}) {
    if (config.cycle_to_cycle) {
      const auto holder = add_container(module, "cycle_cycle");
      const auto transfer = add_container(*holder, "transfer");
      cycle_cycle_.emplace(*transfer, *add_container(*holder, "mlp"), config.width);
    }
    if (config.second_order) second_order_.emplace(*add_container(module, "second_order"), config);

    const int64_t parts = 1 + (cycle_cycle_ ? 1 : 0) + (second_order_ ? 1 : 0);
    if (parts > 1) ring_mlp_.emplace(module, "mlp_cycle", kRing, std::vector{parts * config.width, config.width});
  }

  States operator()(const Batch& batch, const States& in) const {
    const auto [nodes, edges_from_nodes] = node_edge_(batch, in);
    const auto [edges_from_cycles, rings] = edge_cycle_(batch, in);

    std::vector<Tensor> parts;
    parts.reserve(3);
    parts.push_back(rings);
    if (cycle_cycle_) parts.push_back((*cycle_cycle_)(batch, in.rings));
    if (second_order_) parts.push_back((*second_order_)(batch, in));

    return {.nodes = nodes,
            .edges = edge_mlp_(batch, std::vector{edges_from_nodes, edges_from_cycles}),
            .rings = ring_mlp_ ? (*ring_mlp_)(batch, parts) : rings};
  }

 private:
  NodeEdge node_edge_;
  EdgeCycle edge_cycle_;
  Mlp edge_mlp_;
  std::optional<CycleCycle> cycle_cycle_;
  std::optional<SecondOrder> second_order_;
  std::optional<Mlp> ring_mlp_;
};

class PTensorNetwork : public Network {
 public:
  PTensorNetwork(const PTensorConfig& config, const DataOptions& data, int64_t outputs)
      : dropout_(config.dropout),
        atoms_(*this, "atom_encoder", "atom", data.nodes, config.width),
        bonds_(*this, "edge_encoder", "bond", data.edges, config.width),
        cycle_encoder_(add_container(*this, "cycle_encoder")),
        ring_atoms_(*cycle_encoder_, "emb", "atom", data.nodes, config.width),
        ring_epsilon_(add_epsilon(*cycle_encoder_, "epsilon")),
        head_(*this, "lin", 2 * config.width, outputs, /*bias=*/true) {
    const auto layers = add_container(*this, "layers");
    const auto pools = add_container(*this, "pool_mlps");
    for (int64_t i = 0; i < config.layers; ++i) {
      layers_.emplace_back(*add_container(*layers, std::to_string(i)), config);
    }
    for (const char* name : {"0", "1", "2"}) {  // For nodes, edges and rings.
      pool_mlps_.emplace_back(*pools, name, kGraph, std::vector{config.width, 2 * config.width});
    }
  }

  Tensor forward(const Batch& batch) override {
    const auto drop = [&](const Tensor& x) { return is_training() ? dropout_rows(x, dropout_) : x; };

    // A ring's row starts from the embedding of its own atom and those of all the atoms of its cycle.
    const Tensor& features = batch.tensors.at("nodes");
    const Tensor members = ring_atoms_(batch["ring_nodes"](features));
    States states{.nodes = atoms_(features),
                  .edges = bonds_(batch.tensors.at("edges")),
                  .rings = blend(members, ring_epsilon_, to_rings(batch, batch["ring_sum"](members)))};

    for (const PTensorLayer& layer : layers_) {
      const auto [nodes, edges, rings] = layer(batch, states);
      states = {.nodes = drop(nodes), .edges = drop(edges), .rings = drop(rings)};
    }

    const auto pool = [&](size_t i, const std::string& kind, const Tensor& x) {
      return pool_mlps_[i](batch, batch["pool/" + kind](x));
    };
    return head_(drop(pool(0, kNode, states.nodes) + pool(1, kEdge, states.edges) + pool(2, kRing, states.rings)));
  }

  [[nodiscard]] ParameterRole role_of(const std::string& name) const override {
    return {.is_embedding = Encoder::is_table(name), .is_clipped_output_weight = name == "lin.weight"};
  }

 private:
  double dropout_;
  Encoder atoms_, bonds_;
  std::shared_ptr<Module> cycle_encoder_;
  Encoder ring_atoms_;
  Tensor ring_epsilon_;
  Linear head_;
  std::vector<PTensorLayer> layers_;
  std::vector<Mlp> pool_mlps_;
};

}  // namespace

std::shared_ptr<Network> PTensorConfig::build(const DataOptions& data, int64_t outputs) const {
  return std::make_shared<PTensorNetwork>(*this, data, outputs);
}

}  // namespace lockstep::graph
