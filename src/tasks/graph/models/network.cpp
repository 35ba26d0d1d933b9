#include "tasks/graph/models/network.h"

namespace lockstep::graph {

GraphMaps basic_maps(const Graph& graph) {
  GraphMaps maps{{{kGraph, 1}, {kNode, graph.size}, {kEdge, graph.edge_count()}}};
  LinkList& ends = maps.add("ends", kEdge, kNode);
  for (int64_t i = 0; i < std::ssize(graph.ends); ++i) ends.add(i / 2, graph.ends[i]);
  return maps;
}

void add_pooling(GraphMaps& maps, const std::string& name, const std::string& kind, bool mean) {
  LinkList& pooling = maps.add(name, kGraph, kind);
  for (int64_t row = 0; row < maps.rows.at(kind); ++row) pooling.add(0, row);
  if (mean) pooling.average();
}

}  // namespace lockstep::graph
