// Reads the folders of TUDataset. Their files number the nodes from 1 through all graphs, and the graphs from 1.
#include <set>

#include "core/error.h"
#include "tasks/graph/data/source.h"

namespace lockstep::graph {
namespace {

/// Reads NAME_`part`.txt. If it does not exist, the result has no name and no rows.
NumberRows read_tu_file(const std::vector<File>& files, const std::string& part) {
  const File* file = find_file(files, "_" + part + ".txt");
  return file != nullptr ? read_number_rows(*file) : NumberRows{};
}

/// Reads a file of features, which must have one row for each of the `rows` nodes or edges that `noun` names.
NumberRows read_tu_features(const std::vector<File>& files, const std::string& part, int64_t rows, const char* noun) {
  const File* file = find_file(files, "_" + part + ".txt");
  if (file == nullptr) return {};

  NumberRows numbers = read_number_rows(*file);
  numbers.require_shape(rows, 0, noun);
  return numbers;
}

/// Gives each record its nodes and edges. `pairs` has the two nodes of each edge, and `graph_of` the graph of each
/// node.
void build_tu_graphs(const std::vector<File>& files, const NumberRows& pairs, const std::vector<int64_t>& graph_of,
                     Source& source) {
  const int64_t nodes = std::ssize(graph_of);
  const NumberRows node_labels = read_tu_features(files, "node_labels", nodes, "nodes");
  const NumberRows node_values = read_tu_features(files, "node_attributes", nodes, "nodes");
  const NumberRows edge_labels = read_tu_features(files, "edge_labels", pairs.rows, "edges");
  const NumberRows edge_values = read_tu_features(files, "edge_attributes", pairs.rows, "edges");
  source.nodes = {.labels = node_labels.columns, .attributes = node_values.columns};
  source.edges = {.labels = edge_labels.columns, .attributes = edge_values.columns};

  std::vector<int32_t> within_graph(nodes);
  for (int64_t node = 0; node < nodes; ++node) {
    Graph& graph = source.records[graph_of[node]].graph;
    within_graph[node] = graph.size;
    ++graph.size;
    add_labels(graph.nodes, node_labels, node);
    add_attributes(graph.nodes, node_values, node);
  }

  // The file lists each edge in both directions, and only the first is kept. Self-loops are dropped.
  std::set<std::pair<int64_t, int64_t>> seen;
  for (int64_t row = 0; row < pairs.rows; ++row) {
    const int64_t a = pairs.whole(row, /*column=*/0, 1, nodes) - 1;
    const int64_t b = pairs.whole(row, /*column=*/1, 1, nodes) - 1;
    if (graph_of[a] != graph_of[b]) throw InputError("{}:{}: this edge joins two graphs", pairs.name, row + 1);
    if (a == b || !seen.insert(std::minmax(a, b)).second) continue;

    Graph& graph = source.records[graph_of[a]].graph;
    graph.ends.insert(graph.ends.end(), {within_graph[a], within_graph[b]});
    add_labels(graph.edges, edge_labels, row);
    add_attributes(graph.edges, edge_values, row);
  }
}

}  // namespace

std::optional<Source> read_tu(const std::vector<File>& files, const Reading& reading) {
  const NumberRows pairs = read_tu_file(files, "A");
  const NumberRows owners = read_tu_file(files, "graph_indicator");
  if (pairs.name.empty() && owners.name.empty()) return std::nullopt;
  if (pairs.name.empty() || owners.name.empty()) {
    throw InputError("a TU set needs both NAME_A.txt and NAME_graph_indicator.txt, but there is only {}",
                     pairs.name + owners.name);
  }
  pairs.require_shape(pairs.rows, 2, "edges");

  std::vector<int64_t> graph_of(owners.rows);
  for (int64_t node = 0; node < owners.rows; ++node) {
    graph_of[node] = owners.whole(node, /*column=*/0, 1, owners.rows) - 1;
  }
  const int64_t graphs = graph_of.empty() ? 0 : std::ranges::max(graph_of) + 1;

  // If the graphs have both classes and attributes, the classes are the targets unless the config asks for regression.
  const auto& type = reading.options.target_type;
  const NumberRows classes = read_tu_file(files, "graph_labels");
  const NumberRows values = read_tu_file(files, "graph_attributes");
  const bool by_class = !classes.name.empty() && (values.name.empty() || !type || *type != "regression");
  const NumberRows& labels = by_class ? classes : values;
  if (reading.labelled() && labels.name.empty()) {
    throw InputError("beside {} there is no NAME_graph_labels.txt or NAME_graph_attributes.txt", pairs.name);
  }

  Source source = numbered_graphs(graphs, reading.labelled() ? &labels : nullptr, /*names=*/{}, reading);
  source.class_numbers = by_class;
  build_tu_graphs(files, pairs, graph_of, source);
  return source;
}

}  // namespace lockstep::graph
