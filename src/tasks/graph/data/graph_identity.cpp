#include "tasks/graph/data/graph_identity.h"

#include <algorithm>
#include <numeric>
#include <span>

#include "core/hash.h"

namespace lockstep::graph {
namespace {

using Colours = std::vector<uint64_t>;

template <class T>
uint64_t hash_span(std::span<const T> values, uint64_t seed) {
  return hash_bytes({reinterpret_cast<const char*>(values.data()), values.size_bytes()}, seed);
}

uint64_t hash_numbers(std::initializer_list<uint64_t> numbers) { return hash_span<uint64_t>(numbers, 0); }

/// A hash of each of the `count` rows.
Colours hash_rows(const Features& features, size_t count) {
  Colours rows(count);
  for (size_t row = 0; row < count; ++row) {
    const size_t labels = features.labels.size() / count, attributes = features.attributes.size() / count;
    rows[row] = hash_span(std::span(features.attributes).subspan(row * attributes, attributes),
                          hash_span(std::span(features.labels).subspan(row * labels, labels), 0));
  }
  return rows;
}

/// The nodes in the order of their colours, and how many colours there are.
std::pair<std::vector<size_t>, size_t> order_by(const Colours& colours) {
  std::vector<size_t> order(colours.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t node) { return colours[node]; });
  size_t kinds = 0;
  for (size_t i = 0; i < order.size(); ++i) kinds += i == 0 || colours[order[i]] != colours[order[i - 1]] ? 1 : 0;
  return {order, kinds};
}

/// Weisfeiler and Leman's refinement: mixes each node's colour with its neighbours' until that parts no more nodes.
void refine(const Graph& graph, const Colours& edges, Colours& nodes) {
  for (size_t before = 0, kinds = order_by(nodes).second; kinds > before;
       before = std::exchange(kinds, order_by(nodes).second)) {
    Colours around(nodes.size());
    for (size_t end = 0; end < graph.ends.size(); ++end)
      around[graph.ends[end]] += hash_numbers({nodes[graph.ends[end ^ 1]], edges[end / 2]});
    for (size_t node = 0; node < nodes.size(); ++node) nodes[node] = hash_numbers({nodes[node], around[node]});
  }
}

}  // namespace

uint64_t hash_graph(const Graph& graph) {
  uint64_t hash = hash_span<int32_t>(graph.ends, graph.size);
  for (const Features* side : {&graph.nodes, &graph.edges})
    hash = hash_span<float>(side->attributes, hash_span<int32_t>(side->labels, hash));
  return hash;
}

uint64_t graph_identity(const Graph& graph) {
  constexpr int32_t kLargestToOrder = 128;
  if (graph.size > kLargestToOrder) return hash_graph(graph);
  const Colours given = hash_rows(graph.nodes, graph.size), edges = hash_rows(graph.edges, graph.edge_count());

  // Where refinement leaves nodes alike, one of them is singled out, until each has a colour of its own.
  Colours colours = given;
  refine(graph, edges, colours);
  for (int32_t round = 0; round < graph.size; ++round) {
    const std::vector<size_t> order = order_by(colours).first;
    const auto alike = std::ranges::adjacent_find(order, {}, [&](size_t node) { return colours[node]; });
    if (alike == order.end()) break;
    colours[*alike] = hash_numbers({colours[*alike]});
    refine(graph, edges, colours);
  }

  // The graph itself is hashed, with its nodes numbered in that order.
  Colours place(graph.size);
  uint64_t hash = 0;
  for (uint64_t next = 0; const size_t node : order_by(colours).first) {
    place[node] = next++;
    hash = hash_numbers({hash, given[node]});
  }
  for (size_t edge = 0; edge < edges.size(); ++edge) {
    const auto [low, high] = std::minmax(place[graph.ends[2 * edge]], place[graph.ends[2 * edge + 1]]);
    hash += hash_numbers({low, high, edges[edge]});
  }
  return hash;
}

}  // namespace lockstep::graph
