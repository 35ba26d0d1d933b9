// Finds the domains of P-tensors in a graph, and how they overlap. A P-tensor of order k belongs to an ordered set of m
// nodes, its domain, and has m^k rows of channels: one for each k-tuple of those nodes.
#pragma once

#include <optional>

#include "tasks/graph/data/graph.h"

namespace lockstep::graph {

/// An ordered list of nodes: one node, an edge or a cycle.
using Domain = std::vector<int32_t>;

std::vector<Domain> edge_domains(const Graph& graph);

/// Returns each chordless cycle of up to `longest` nodes once. A cycle starts at its lowest node and runs towards the
/// lower neighbour. They are sorted by length, and then by their nodes. Throws if there are too many.
std::vector<Domain> chordless_cycles(const Graph& graph, std::optional<int64_t> longest);

/// Two domains that share nodes.
struct Overlap {
  int32_t source, target;                     ///< The indices of the two domains.
  std::vector<int32_t> in_source, in_target;  ///< The place of each shared node within each of them.
};

/// Returns every pair of a source and a target that share a node, sorted by source and then by target.
std::vector<Overlap> find_overlaps(const std::vector<Domain>& sources, const std::vector<Domain>& targets);

/// Returns where each domain's rows begin in a layer of P-tensors of this order, and then where the last ends.
std::vector<int64_t> row_starts(const std::vector<Domain>& domains, int order);

}  // namespace lockstep::graph
