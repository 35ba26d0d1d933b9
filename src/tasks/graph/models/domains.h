// The sets of nodes that P-tensors live on.
#pragma once

#include <optional>

#include "tasks/graph/data/graph.h"

namespace lockstep::graph {

/// An ordered list of nodes: one node, an edge or a cycle.
using Domain = std::vector<int32_t>;

std::vector<Domain> edge_domains(const Graph& graph);

/// Every chordless cycle of up to `longest` nodes, once, in ring order: from its lowest node towards the lower
/// neighbour. Sorted by length, then by nodes. Throws the cause if there are too many.
std::vector<Domain> chordless_cycles(const Graph& graph, std::optional<int64_t> longest);

/// Two domains that share nodes.
struct Overlap {
  int32_t source, target;
  std::vector<int32_t> in_source, in_target;  ///< The place of each shared node.
};

std::vector<Overlap> find_overlaps(const std::vector<Domain>& sources, const std::vector<Domain>& targets);

/// Where each domain's rows begin in a layer of this order, and then where the last ends.
std::vector<int64_t> row_starts(const std::vector<Domain>& domains, int order);

}  // namespace lockstep::graph
