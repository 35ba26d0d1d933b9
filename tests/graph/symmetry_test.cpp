// Properties of generated graphs: what the order of nodes, the padding and the rest of the batch may not change.
#include <torch/csrc/autograd/autograd.h>

#include <numeric>

#include "core/random.h"
#include "support/devices.h"
#include "support/scratch.h"
#include "tasks/graph/config.h"
#include "tasks/graph/models/ptensor_config.h"

namespace lockstep::graph {
namespace {

struct Shape {
  Graph graph;
  std::vector<Domain> cycles;
};

Shape random_shape(int32_t size, Random& random) {
  Graph graph{size};
  for (int32_t node = 0; node < size; ++node) {
    graph.nodes.labels.push_back(static_cast<int32_t>(random.below(3)));
    graph.nodes.attributes.push_back(static_cast<float>(random.uniform()));
    for (int32_t other = 0; other < node; ++other) {
      if (random.uniform() * size > 3) continue;
      graph.ends.insert(graph.ends.end(), {node, other});
      graph.edges.labels.push_back(static_cast<int32_t>(random.below(2)));
    }
  }
  return {graph, chordless_cycles(graph, {})};
}

std::vector<int32_t> permutation(int64_t size, Random& random) {
  std::vector<int32_t> order(size);
  std::iota(order.begin(), order.end(), 0);
  random.shuffle(order);
  return order;
}

/// With other node numbers, edges and cycles in another order, and each of them turned or mirrored.
Shape relabelled(const Shape& shape, Random& random) {
  const Graph& old = shape.graph;
  const std::vector<int32_t> number = permutation(old.size, random);
  Shape result{{old.size, {}, old.nodes}, shape.cycles};
  for (int32_t node = 0; node < old.size; ++node) {
    result.graph.nodes.labels[number[node]] = old.nodes.labels[node];
    result.graph.nodes.attributes[number[node]] = old.nodes.attributes[node];
  }
  for (const int64_t edge : permutation(old.edge_count(), random)) {
    const int64_t first = 2 * edge + random.below(2);
    result.graph.ends.insert(result.graph.ends.end(), {number[old.ends[first]], number[old.ends[first ^ 1]]});
    result.graph.edges.labels.push_back(old.edges.labels[edge]);
  }
  random.shuffle(result.cycles);
  for (Domain& cycle : result.cycles) {
    for (int32_t& node : cycle) node = number[node];
    std::ranges::rotate(cycle, cycle.begin() + random.below(std::ssize(cycle)));
    if (random.below(2) == 1) std::ranges::reverse(cycle);
  }
  return result;
}

/// A network in float64, with no weight left at its symmetric start.
class Probe {
 public:
  explicit Probe(const std::string& model)
      : config_(Scope(config_from({"model=" + model, "data.nodes={sizes: 3, lowest: 0, attributes: 1}",
                                   "data.edges={sizes: 2, lowest: 0, attributes: 0}"}))) {
    config_.scope().ledger().check();
    at::manual_seed(0);
    network_ = config_.network->build(config_.data, 2);
    network_->to(at::kDouble);
    const at::NoGradGuard no_grad;
    for (const Tensor& parameter : network_->parameters()) parameter.add_(at::randn_like(parameter), 0.1);
  }

  /// The outputs, and in training the gradients too. `padding` adds rows of every kind, with large features.
  std::vector<Tensor> run(const std::vector<Shape>& shapes, bool training, int64_t padding = 0) {
    MapStore store;
    std::array tables{FeatureTable(config_.data.nodes, &Graph::nodes, kNode),
                      FeatureTable(config_.data.edges, &Graph::edges, kEdge)};
    tables[0].settle({1, 1}, {}, {});
    tables[1].settle({1, 0}, {}, {});
    const auto* ptensors = dynamic_cast<const PTensorConfig*>(config_.network.get());
    for (const auto& [graph, cycles] : shapes) {
      store.add(ptensors != nullptr ? ptensors->maps_with(graph, cycles) : config_.network->maps_of(graph));
      for (FeatureTable& table : tables) table.add(graph);
    }
    store.finish(at::kCPU);
    std::vector<int64_t> all(shapes.size());
    std::iota(all.begin(), all.end(), 0);
    TensorMap batch = store.layout(all);
    for (auto& [name, rows] : batch) {
      if (name.starts_with("rows/") && name != "rows/graph")
        rows = at::cat({rows, at::tensor({-1, 0}).view({2, 1}).expand({2, padding})}, 1);
    }
    for (size_t i = 0; const std::string kind : {kNode, kEdge}) {
      const Tensor origin = store.rows(batch, kind).origin;
      tables.at(i).finish(at::kCPU);
      batch[kind + "s"] = tables.at(i++).gather(origin).to(at::kDouble) + (origin < 0).unsqueeze(1) * 1000 * padding;
    }
    network_->train(training);
    const Tensor outputs = network_->forward({store, batch});
    if (!training) return {outputs};
    std::vector<Tensor> gradients = torch::autograd::grad({outputs.sin().sum()}, network_->parameters());
    for (Tensor& gradient : gradients) gradient = gradient.flatten();
    return {outputs, at::cat(gradients)};
  }

 private:
  Config config_;
  std::shared_ptr<Network> network_;
};

class Symmetry : public ::testing::TestWithParam<std::string> {
 protected:
  Symmetry() {
    for (const int32_t size : {9, 1, 12, 2, 7, 10}) shapes.push_back(random_shape(size, random));
  }

  static void expect_same(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected) {
    for (size_t i = 0; i < expected.size(); ++i) EXPECT_LT(relative_error(actual[i], expected[i]), 1e-10) << i;
  }

  Random random{0, Purpose::kOrder};
  std::vector<Shape> shapes;
  Probe probe{"{width: 6, layers: 2, dropout: 0, name: " + GetParam() + "}"};
};
INSTANTIATE_TEST_SUITE_P(
    Of, Symmetry,
    ::testing::Values("gine", "gine, virtual_node: true, residual: true, pooling: max", "ptensors",
                      "ptensors, second_order: true, pooling: mean",
                      "ptensors, second_order: true, cycle_to_cycle: true, schur: true, schur_sizes: [3, 4, 5]"));

TEST_P(Symmetry, RelabellingChangesNoOutputOrGradient) {
  const auto expected = probe.run(shapes, true);
  for (int trial = 0; trial < 3; ++trial) {
    for (Shape& shape : shapes) shape = relabelled(shape, random);
    expect_same(probe.run(shapes, true), expected);
  }
  shapes[0].graph.edges.labels[0] ^= 1;
  EXPECT_GT(relative_error(probe.run(shapes, true)[0], expected[0]), 1e-6);
}

TEST_P(Symmetry, PaddingChangesNoOutputOrGradient) {
  for (const bool training : {true, false}) expect_same(probe.run(shapes, training, 13), probe.run(shapes, training));
}

TEST_P(Symmetry, AGraphScoresTheSameAloneAndInABatch) {
  std::vector<Tensor> alone;
  alone.reserve(shapes.size());
  for (const Shape& shape : shapes) alone.push_back(probe.run({shape}, false)[0]);
  expect_same({at::cat(alone)}, probe.run(shapes, false));
}

TEST_P(Symmetry, ALoneAtomTrains) { EXPECT_TRUE(probe.run({shapes[1]}, true)[1].isfinite().all().item<bool>()); }

/// [maps, target rows, source rows]: each map of a transfer between two domains, as a matrix.
Tensor matrices_of(const TransferShape& shape, const Domain& source, const Domain& target) {
  GraphMaps maps{{{kGraph, 1}}};
  shape.add_maps(maps, {source}, {target});
  MapStore store;
  store.add(maps);
  store.finish(at::kCPU);
  const TensorMap layout = store.layout(std::array<int64_t, 1>{0});
  std::vector<Tensor> matrices;
  for (int kept = 0; kept <= shape.most_kept(); ++kept) {
    for (const std::string& in : shape.source_reductions(kept)) {
      const Tensor reduced = shape.reduce({store, layout}, in, at::eye(maps.rows.at("in"), at::kDouble));
      for (const std::string& out : shape.target_reductions(kept))
        matrices.push_back(shape.broadcast({store, layout}, out, reduced).slice(0, 0, maps.rows.at("out")));
    }
  }
  return at::stack(matrices);
}

/// Reorders a domain, and returns the old place of each of its new rows.
Tensor shuffle_domain(Domain& domain, int order, Random& random) {
  const std::vector<int32_t> places = permutation(std::ssize(domain), random);
  std::ranges::transform(places, domain.begin(), [old = domain](int32_t place) { return old[place]; });
  const Tensor rows = at::tensor(places);
  if (order == 0) return rows.new_zeros(1);
  return order == 1 ? rows : (rows.unsqueeze(1) * rows.numel() + rows).flatten();
}

// Being equivariant, independent and as many as the dimension of that space, they span it.
TEST(Transfers, AreEquivariantAndIndependent) {
  const std::map<std::pair<int, int>, std::array<int64_t, 2>> dimensions{
      {{0, 0}, {1, 1}}, {{0, 1}, {2, 1}}, {{0, 2}, {6, 2}}, {{1, 1}, {5, 2}}, {{1, 2}, {17, 5}}, {{2, 2}, {63, 15}}};
  Random random(0, Purpose::kOrder);
  for (int i = 0; i < 2 * 3 * 3; ++i) {
    const TransferShape shape{"map", {"in", i % 3}, {"out", i / 3 % 3}, i >= 9};
    Domain source{0, 1, 2, 3, 4, 5, 6}, target = shape.linmaps ? source : Domain{3, 4, 5, 6, 7, 8, 9};
    const Tensor before = matrices_of(shape, source, target);
    const int64_t dimension =
        dimensions.at(std::minmax(shape.source.order, shape.target.order)).at(shape.linmaps ? 1 : 0);
    EXPECT_EQ(before.size(0), dimension);
    EXPECT_EQ(
        at::linalg_matrix_rank(before.flatten(1), std::optional<double>(), std::optional<double>()).item<int64_t>(),
        dimension);
    Random same = random;
    const Tensor columns = shuffle_domain(source, shape.source.order, random);
    const Tensor rows = shuffle_domain(target, shape.target.order, shape.linmaps ? same : random);
    EXPECT_TRUE(matrices_of(shape, source, target).equal(before.index_select(1, rows).index_select(2, columns))) << i;
  }
}

TEST(Cycles, AnExplosionIsRefusedUnlessTheirLengthIsLimited) {
  constexpr int32_t kSide = 9;
  Graph grid{kSide * kSide};
  for (int32_t node = 0; node < grid.size; ++node) {
    if (node % kSide > 0) grid.ends.insert(grid.ends.end(), {node, node - 1});
    if (node >= kSide) grid.ends.insert(grid.ends.end(), {node, node - kSide});
  }
  EXPECT_THROW(chordless_cycles(grid, {}), InputError);
  EXPECT_EQ(chordless_cycles(grid, 7).size(), 8 * 8);
  EXPECT_EQ(chordless_cycles(grid, 8).size(), 8 * 8 + 7 * 7);  // The squares, and the rings around each inner node.
}

}  // namespace
}  // namespace lockstep::graph
