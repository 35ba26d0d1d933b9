#include "tasks/graph/models/ptensor_config.h"

#include <cmath>
#include <numbers>
#include <set>

namespace lockstep::graph {
namespace {

/// Adds the maps between the rows of rings and the nodes, edges and cycles that they belong to.
void add_ring_maps(GraphMaps& maps, const Graph& graph, const std::vector<Domain>& cycles) {
  std::multimap<std::pair<int32_t, int32_t>, int64_t> edge_between;
  for (int64_t edge = 0; edge < graph.edge_count(); ++edge) {
    edge_between.emplace(std::minmax(graph.ends[2 * edge], graph.ends[2 * edge + 1]), edge);
  }

  LinkList& nodes = maps.add("ring_nodes", kRing, kNode);  // A ring's row gets its node.
  LinkList& sum = maps.add("ring_sum", kCycle, kRing);     // A cycle gets the sum of its ring's rows.
  LinkList& edges = maps.add("ring_edges", kRing, kEdge);  // A ring's row gets half of each of its node's two edges.
  LinkList& back = maps.add("edge_rings", kEdge, kRing);   // An edge gets the mean of its ends' rows in all its rings.
  const std::vector<int64_t> starts = row_starts(cycles, /*order=*/1);
  for (int64_t cycle = 0; cycle < std::ssize(cycles); ++cycle) {
    const Domain& ring = cycles[cycle];
    for (int64_t place = 0; place < std::ssize(ring); ++place) {
      const int64_t next = (place + 1) % std::ssize(ring);
      nodes.add(starts[cycle] + place, ring[place]);
      sum.add(cycle, starts[cycle] + place);

      const auto [first, end] = edge_between.equal_range(std::minmax(ring[place], ring[next]));
      for (auto edge = first; edge != end; ++edge) {
        for (const int64_t row : {starts[cycle] + place, starts[cycle] + next}) {
          edges.add(row, edge->second, /*weight=*/0.5);
          back.add(edge->second, row);
        }
      }
    }
  }
  back.average();

  LinkList& mean = maps.maps["ring_mean"];
  mean = sum;
  mean.average();
}

/// Adds the maps from each cycle A to each cycle B that it overlaps, itself included. A row of B at a shared node gets
/// A's row at that node ("same_node"), A's rows at all shared nodes ("shared_nodes"), and A's cycle row ("touching").
/// B's cycle row gets A's ("overlapping").
void add_cycle_to_cycle_maps(GraphMaps& maps, const std::vector<Domain>& cycles) {
  LinkList& same = maps.add("same_node", kRing, kRing);
  LinkList& shared = maps.add("shared_nodes", kRing, kRing);
  LinkList& touching = maps.add("touching", kRing, kCycle);
  LinkList& overlapping = maps.add("overlapping", kCycle, kCycle);

  const std::vector<int64_t> starts = row_starts(cycles, /*order=*/1);
  for (const auto& [a, b, in_a, in_b] : find_overlaps(cycles, cycles)) {
    overlapping.add(b, a);
    for (size_t i = 0; i < in_b.size(); ++i) {
      const int64_t row = starts[b] + in_b[i];
      same.add(row, starts[a] + in_a[i]);
      touching.add(row, a);
      for (const int32_t place : in_a) shared.add(row, starts[a] + place);
    }
  }
}

/// Fills `list` with the projection of each ring of `size` nodes onto one Fourier `frequency`. These projections are
/// the Schur layer of Zhang, Xu and Kondor (2024) for cycles.
void link_schur_filter(LinkList& list, const std::vector<Domain>& cycles, int64_t size, int64_t frequency) {
  const double scale = (frequency == 0 || 2 * frequency == size ? 1.0 : 2.0) / static_cast<double>(size);
  const std::vector<int64_t> starts = row_starts(cycles, /*order=*/1);
  for (size_t cycle = 0; cycle < cycles.size(); ++cycle) {
    if (std::ssize(cycles[cycle]) != size) continue;

    for (int64_t p = 0; p < size; ++p) {
      for (int64_t q = 0; q < size; ++q) {
        const double turns = static_cast<double>(frequency * (p - q)) / static_cast<double>(size);
        list.add(starts[cycle] + p, starts[cycle] + q, scale * std::cos(2 * std::numbers::pi * turns));
      }
    }
  }
}

}  // namespace

std::vector<std::pair<int64_t, int64_t>> PTensorConfig::schur_filters() const {
  if (!schur) return {};

  std::vector<std::pair<int64_t, int64_t>> filters;
  for (const int64_t size : std::set(schur_sizes.begin(), schur_sizes.end())) {
    for (int64_t frequency = 0; 2 * frequency <= size; ++frequency) filters.emplace_back(size, frequency);
  }
  return filters;
}

GraphMaps PTensorConfig::maps_with(const Graph& graph, const std::vector<Domain>& cycles) const {
  GraphMaps maps = basic_maps(graph);
  maps.rows[kCycle] = std::ssize(cycles);
  maps.rows[kRing] = row_starts(cycles, /*order=*/1).back();
  for (const std::string kind : {kNode, kEdge, kRing}) add_pooling(maps, "pool/" + kind, kind, pooling == "mean");
  add_ring_maps(maps, graph, cycles);

  if (cycle_to_cycle) add_cycle_to_cycle_maps(maps, cycles);
  for (const auto& [size, frequency] : schur_filters()) {
    link_schur_filter(maps.add(schur_name(size, frequency), kRing, kRing), cycles, size, frequency);
  }
  if (second_order) {
    from_edges().add_maps(maps, edge_domains(graph), cycles);
    for (const TransferShape& shape : {from_rings(), among_pairs(), to_rings()}) shape.add_maps(maps, cycles, cycles);
  }
  return maps;
}

std::unique_ptr<NetworkConfig> read_ptensors(const Scope& scope) { return std::make_unique<PTensorConfig>(scope); }

}  // namespace lockstep::graph
