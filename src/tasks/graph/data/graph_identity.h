// Hashes of graphs, by which lockstep notices changed data and finds copies of one graph in different splits.
#pragma once

#include "tasks/graph/data/graph.h"

namespace lockstep::graph {

/// A hash of the graph as it is stored.
uint64_t hash_graph(const Graph& graph);

/// A hash that two graphs share only if they are isomorphic, features included. Isomorphic graphs of up to 128 nodes
/// nearly always do share it. Larger ones share it only if they are stored in the same order.
uint64_t graph_identity(const Graph& graph);

}  // namespace lockstep::graph
