// The folders of TUDataset.
#include <set>

#include "core/error.h"
#include "tasks/graph/data/source.h"

namespace lockstep::graph {

std::optional<Source> read_tu(const std::vector<File>& files, const Reading& reading) {
  const auto read = [&](const std::string& name, std::optional<int64_t> rows = {}, const char* of = "") {
    const File* file = find_file(files, "_" + name + ".txt");
    NumberRows numbers = file != nullptr ? read_number_rows(*file) : NumberRows{};
    if (file != nullptr && rows) numbers.require_shape(*rows, 0, of);
    return numbers;
  };
  const NumberRows pairs = read("A"), owners = read("graph_indicator");
  if (pairs.name.empty() && owners.name.empty()) return std::nullopt;
  if (pairs.name.empty() || owners.name.empty())
    throw InputError("a TU set needs both NAME_A.txt and NAME_graph_indicator.txt, but there is only {}",
                     pairs.name + owners.name);
  pairs.require_shape(pairs.rows, 2, "edges");
  std::vector<int64_t> graph_of(owners.rows);
  for (int64_t node = 0; node < owners.rows; ++node) graph_of[node] = owners.whole(node, 0, 1, owners.rows) - 1;

  const auto& type = reading.options.target_type;
  const NumberRows classes = read("graph_labels"), values = read("graph_attributes");
  const bool by_class = !classes.name.empty() && (values.name.empty() || !type || *type != "regression");
  const NumberRows& labels = by_class ? classes : values;
  if (reading.labelled() && labels.name.empty())
    throw InputError("beside {} there is no NAME_graph_labels.txt or NAME_graph_attributes.txt", pairs.name);
  Source source = numbered_graphs(graph_of.empty() ? 0 : std::ranges::max(graph_of) + 1,
                                  reading.labelled() ? &labels : nullptr, {}, reading);
  source.class_numbers = by_class;

  const NumberRows node_labels = read("node_labels", owners.rows, "nodes"),
                   node_values = read("node_attributes", owners.rows, "nodes");
  const NumberRows edge_labels = read("edge_labels", pairs.rows, "edges"),
                   edge_values = read("edge_attributes", pairs.rows, "edges");
  source.nodes = {node_labels.columns, node_values.columns};
  source.edges = {edge_labels.columns, edge_values.columns};
  std::vector<int32_t> within_graph(owners.rows);
  for (int64_t node = 0; node < owners.rows; ++node) {
    Graph& graph = source.records[graph_of[node]].graph;
    within_graph[node] = graph.size++;
    add_labels(graph.nodes, node_labels, node);
    add_attributes(graph.nodes, node_values, node);
  }
  std::set<std::pair<int64_t, int64_t>> seen;
  for (int64_t row = 0; row < pairs.rows; ++row) {
    const int64_t a = pairs.whole(row, 0, 1, owners.rows) - 1, b = pairs.whole(row, 1, 1, owners.rows) - 1;
    if (graph_of[a] != graph_of[b]) throw InputError("{}:{}: this edge joins two graphs", pairs.name, row + 1);
    if (a == b || !seen.insert(std::minmax(a, b)).second) continue;
    Graph& graph = source.records[graph_of[a]].graph;
    graph.ends.insert(graph.ends.end(), {within_graph[a], within_graph[b]});
    add_labels(graph.edges, edge_labels, row);
    add_attributes(graph.edges, edge_values, row);
  }
  return source;
}

}  // namespace lockstep::graph
