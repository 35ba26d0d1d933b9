#pragma once

#include <cstdint>
#include <vector>

namespace lockstep::graph {

/// What is known of each node, or of each edge: a row of each kind.
struct Features {
  std::vector<int32_t> labels;
  std::vector<float> attributes;
};

/// Undirected, without self-loops.
struct Graph {
  int32_t size = 0;           ///< Nodes.
  std::vector<int32_t> ends;  ///< Two nodes for each edge.
  Features nodes, edges;

  [[nodiscard]] int32_t edge_count() const { return static_cast<int32_t>(ends.size() / 2); }
};

}  // namespace lockstep::graph
