#pragma once

#include "tasks/graph/data/graph.h"

namespace lockstep::graph {

/// A hash of the graph as it is stored.
uint64_t hash_graph(const Graph& graph);

/// A hash that two graphs share only if one is the other with its nodes in another order. Small graphs that are so
/// related nearly always do share it; large ones, only if their order is the same.
uint64_t graph_identity(const Graph& graph);

}  // namespace lockstep::graph
