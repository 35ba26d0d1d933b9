#include "tasks/graph/models/ptensor_config.h"

#include <cmath>
#include <numbers>
#include <set>

namespace lockstep::graph {
namespace {

void add_ring_maps(GraphMaps& maps, const Graph& graph, const std::vector<Domain>& cycles) {
  std::multimap<std::pair<int32_t, int32_t>, int64_t> edge_between;
  for (int64_t edge = 0; edge < graph.edge_count(); ++edge)
    edge_between.emplace(std::minmax(graph.ends[2 * edge], graph.ends[2 * edge + 1]), edge);
  LinkList &nodes = maps.add("ring_nodes", kRing, kNode), &sum = maps.add("ring_sum", kCycle, kRing);
  LinkList &edges = maps.add("ring_edges", kRing, kEdge), &back = maps.add("edge_rings", kEdge, kRing);
  const std::vector<int64_t> starts = row_starts(cycles, 1);
  for (int64_t cycle = 0; cycle < std::ssize(cycles); ++cycle) {
    const Domain& ring = cycles[cycle];
    for (int64_t place = 0; place < std::ssize(ring); ++place) {
      const int64_t next = (place + 1) % std::ssize(ring);
      nodes.add(starts[cycle] + place, ring[place]);
      sum.add(cycle, starts[cycle] + place);
      for (auto [edge, end] = edge_between.equal_range(std::minmax(ring[place], ring[next])); edge != end; ++edge) {
        for (const int64_t row : {starts[cycle] + place, starts[cycle] + next}) {
          edges.add(row, edge->second, 0.5);
          back.add(edge->second, row);
        }
      }
    }
  }
  back.average();
  (maps.maps["ring_mean"] = sum).average();
}

/// From each cycle A to each cycle B that it overlaps, itself included.
void add_cycle_to_cycle_maps(GraphMaps& maps, const std::vector<Domain>& cycles) {
  LinkList &same = maps.add("same_node", kRing, kRing), &shared = maps.add("shared_nodes", kRing, kRing);
  LinkList &touching = maps.add("touching", kRing, kCycle), &overlapping = maps.add("overlapping", kCycle, kCycle);
  const std::vector<int64_t> starts = row_starts(cycles, 1);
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

/// The projection of each ring of `size` nodes onto one `frequency` (Zhang, Xu and Kondor, 2024).
void link_schur_filter(LinkList& list, const std::vector<Domain>& cycles, int64_t size, int64_t frequency) {
  const double scale = (frequency == 0 || 2 * frequency == size ? 1.0 : 2.0) / static_cast<double>(size);
  const std::vector<int64_t> starts = row_starts(cycles, 1);
  for (size_t cycle = 0; cycle < cycles.size(); ++cycle) {
    for (int64_t pair = 0; std::ssize(cycles[cycle]) == size && pair < size * size; ++pair) {
      const int64_t p = pair / size, q = pair % size;
      const double turns = static_cast<double>(frequency * (p - q)) / static_cast<double>(size);
      list.add(starts[cycle] + p, starts[cycle] + q, scale * std::cos(2 * std::numbers::pi * turns));
    }
  }
}

}  // namespace

std::vector<std::pair<int64_t, int64_t>> PTensorConfig::schur_filters() const {
  std::vector<std::pair<int64_t, int64_t>> filters;
  for (const int64_t size : std::set(schur_sizes.begin(), schur_sizes.end())) {
    for (int64_t frequency = 0; schur && 2 * frequency <= size; ++frequency) filters.emplace_back(size, frequency);
  }
  return filters;
}

GraphMaps PTensorConfig::maps_with(const Graph& graph, const std::vector<Domain>& cycles) const {
  GraphMaps maps = basic_maps(graph);
  maps.rows[kCycle] = std::ssize(cycles);
  maps.rows[kRing] = row_starts(cycles, 1).back();
  for (const std::string kind : {kNode, kEdge, kRing}) add_pooling(maps, "pool/" + kind, kind, pooling == "mean");
  add_ring_maps(maps, graph, cycles);
  if (cycle_to_cycle) add_cycle_to_cycle_maps(maps, cycles);
  for (const auto& [size, frequency] : schur_filters())
    link_schur_filter(maps.add(schur_name(size, frequency), kRing, kRing), cycles, size, frequency);
  if (second_order) {
    from_edges().add_maps(maps, edge_domains(graph), cycles);
    for (const TransferShape& shape : {from_rings(), among_pairs(), to_rings()}) shape.add_maps(maps, cycles, cycles);
  }
  return maps;
}

std::unique_ptr<NetworkConfig> read_ptensors(const Scope& scope) { return std::make_unique<PTensorConfig>(scope); }

}  // namespace lockstep::graph
