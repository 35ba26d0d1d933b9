#include "tasks/graph/data/graph_identity.h"

#include <algorithm>
#include <numeric>
#include <span>

#include "core/hash.h"

namespace lockstep::graph {
namespace {

/// One hash per node or edge. Those with the same colour have not been told apart.
using Colours = std::vector<uint64_t>;

template <class T>
uint64_t hash_span(std::span<const T> values, uint64_t seed) {
  return hash_bytes({reinterpret_cast<const char*>(values.data()), values.size_bytes()}, seed);
}

uint64_t hash_numbers(std::initializer_list<uint64_t> numbers) { return hash_span<uint64_t>(numbers, 0); }

/// Returns a hash of each of the `count` rows.
Colours hash_rows(const Features& features, size_t count) {
  if (count == 0) return {};

  const size_t labels = features.labels.size() / count;
  const size_t attributes = features.attributes.size() / count;
  Colours rows(count);
  for (size_t row = 0; row < count; ++row) {
    const uint64_t of_labels = hash_span(std::span(features.labels).subspan(row * labels, labels), /*seed=*/0);
    rows[row] = hash_span(std::span(features.attributes).subspan(row * attributes, attributes), /*seed=*/of_labels);
  }
  return rows;
}

/// Returns the nodes in the order of their colours.
std::vector<size_t> order_by(const Colours& colours) {
  std::vector<size_t> order(colours.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t node) { return colours[node]; });
  return order;
}

size_t count_distinct(Colours colours) {
  std::ranges::sort(colours);
  return std::ranges::unique(colours).begin() - colours.begin();
}

/// Weisfeiler-Leman refinement: mixes each node's colour with its neighbours' until that tells no more nodes apart.
void refine(const Graph& graph, const Colours& edges, Colours& nodes) {
  size_t distinct_before = 0;
  size_t distinct = count_distinct(nodes);
  while (distinct > distinct_before) {
    // A sum does not depend on the order of the neighbours. `end ^ 1` is the other end of the same edge.
    Colours around(nodes.size());
    for (size_t end = 0; end < graph.ends.size(); ++end) {
      around[graph.ends[end]] += hash_numbers({nodes[graph.ends[end ^ 1]], edges[end / 2]});
    }
    for (size_t node = 0; node < nodes.size(); ++node) nodes[node] = hash_numbers({nodes[node], around[node]});

    distinct_before = distinct;
    distinct = count_distinct(nodes);
  }
}

}  // namespace

uint64_t hash_graph(const Graph& graph) {
  uint64_t hash = hash_span<int32_t>(graph.ends, graph.size);
  for (const Features* side : {&graph.nodes, &graph.edges}) {
    hash = hash_span<int32_t>(side->labels, hash);
    hash = hash_span<float>(side->attributes, hash);
  }
  return hash;
}

uint64_t graph_identity(const Graph& graph) {
  constexpr int32_t kLargestToOrder = 128;
  if (graph.size > kLargestToOrder) return hash_graph(graph);

  const Colours given = hash_rows(graph.nodes, graph.size);
  const Colours edges = hash_rows(graph.edges, graph.edge_count());

  // Where refinement leaves nodes alike, one of them is singled out, until each has a colour of its own.
  Colours colours = given;
  refine(graph, edges, colours);
  for (int32_t round = 0; round < graph.size; ++round) {
    const std::vector<size_t> order = order_by(colours);
    const auto alike = std::ranges::adjacent_find(order, {}, [&](size_t node) { return colours[node]; });
    if (alike == order.end()) break;
    colours[*alike] = hash_numbers({colours[*alike]});
    refine(graph, edges, colours);
  }

  // Hash the graph itself, with its nodes numbered in the order of their colours.
  const std::vector<size_t> order = order_by(colours);
  std::vector<uint64_t> place(graph.size);
  uint64_t hash = 0;
  for (size_t i = 0; i < order.size(); ++i) {
    place[order[i]] = i;
    hash = hash_numbers({hash, given[order[i]]});
  }
  for (size_t edge = 0; edge < edges.size(); ++edge) {
    const auto [low, high] = std::minmax(place[graph.ends[2 * edge]], place[graph.ends[2 * edge + 1]]);
    hash += hash_numbers({low, high, edges[edge]});
  }
  return hash;
}

}  // namespace lockstep::graph
