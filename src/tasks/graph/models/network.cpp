#include "tasks/graph/models/network.h"

namespace lockstep::graph {

GraphMaps basic_maps(const Graph& graph) {
  GraphMaps maps{.rows = {{kGraph, 1}, {kNode, graph.size}, {kEdge, graph.edge_count()}}};
  LinkList& ends = maps.add("ends", /*target=*/kEdge, /*source=*/kNode);
  for (int64_t i = 0; i < std::ssize(graph.ends); ++i) ends.add(/*to=*/i / 2, /*from=*/graph.ends[i]);
  return maps;
}

void add_pooling(GraphMaps& maps, const std::string& name, const std::string& kind, bool mean) {
  LinkList& pooling = maps.add(name, /*target=*/kGraph, /*source=*/kind);
  for (int64_t row = 0; row < maps.rows.at(kind); ++row) pooling.add(/*to=*/0, /*from=*/row);
  if (mean) pooling.average();
}

}  // namespace lockstep::graph
