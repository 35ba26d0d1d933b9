// One graph of a dataset, on the host.
#pragma once

#include <cstdint>
#include <vector>

namespace lockstep::graph {

/// The input features of all nodes of a graph, or of all its edges. Both are row-major matrices with one row for each.
struct Features {
  std::vector<int32_t> labels;    ///< Categorical features, such as an atom's element.
  std::vector<float> attributes;  ///< Real-valued features.
};

/// An undirected graph without self-loops.
struct Graph {
  int32_t size = 0;           ///< The number of nodes.
  std::vector<int32_t> ends;  ///< Edge e joins the nodes ends[2 * e] and ends[2 * e + 1], and is listed only once.
  Features nodes, edges;

  [[nodiscard]] int32_t edge_count() const { return static_cast<int32_t>(ends.size() / 2); }
};

}  // namespace lockstep::graph
