// The raw folders of the Open Graph Benchmark.
#include <cmath>

#include "core/error.h"
#include "formats/smiles.h"
#include "formats/table.h"
#include "tasks/graph/data/source.h"

namespace lockstep::graph {
namespace {

NumberRows read_raw(const std::vector<File>& files, const std::string& name, bool required, int64_t known_rows = 0) {
  const File* file = find_file(files, "/raw/" + name + ".csv");
  if (file == nullptr && required) throw InputError("this looks like an OGB folder, but has no raw/{}.csv.gz", name);
  return file != nullptr ? read_number_rows(*file, known_rows) : NumberRows{};
}

constexpr int64_t kMostNodes = 4'000'000;

int64_t total_of(const NumberRows& counts) {
  int64_t total = 0;
  for (int64_t row = 0; row < counts.rows; ++row) total += counts.whole(row, 0, 0, INT32_MAX);
  return total;
}

/// Whole numbers are labels, and others are attributes.
Columns columns_of(const NumberRows& file) {
  const bool whole = std::ranges::all_of(file.values, [](double value) { return value == std::floor(value); });
  return whole ? Columns{file.columns, 0} : Columns{0, file.columns};
}

bool fits_sizes(const NumberRows& file, std::span<const int64_t> sizes) {
  if (columns_of(file).labels != std::ssize(sizes)) return false;
  for (size_t i = 0; i < file.values.size(); ++i) {
    if (file.values[i] < 0 || file.values[i] >= static_cast<double>(sizes[i % sizes.size()])) return false;
  }
  return true;
}

std::vector<std::string> read_target_names(const std::vector<File>& files) {
  const File* file = find_file(files, "/mapping/mol.csv");
  if (file == nullptr) return {};
  std::vector<std::string> names =
      read_table(*file, [](const std::string& cell) { return cell == "smiles" ? 1 : 0; }).header;
  std::erase_if(names, [](const std::string& name) { return name == "smiles" || name == "mol_id"; });
  return names;
}

void assign_splits(const std::vector<File>& files, const Reading& reading, std::vector<Record>& records) {
  std::vector<File> lists = files;
  std::erase_if(lists, [](const File& file) { return ("/" + file.name).find("/split/") == std::string::npos; });
  const bool by_scaffold = find_file(lists, "/scaffold/train.csv") != nullptr;
  if (!reading.wants_own_splits() && (reading.split != "scaffold" || !by_scaffold)) return;
  std::vector<bool> listed(records.size());
  for (const auto& [name, split] :
       {std::pair("train", Split::kTrain), {"valid", Split::kVal}, {"test", Split::kTest}}) {
    const File* file = find_file(lists, fmt::format("{}/{}.csv", by_scaffold ? "/scaffold" : "", name));
    const NumberRows indices = file != nullptr ? read_number_rows(*file) : NumberRows{};
    for (int64_t row = 0; row < indices.rows; ++row) {
      const int64_t index = indices.whole(row, 0, 0, std::ssize(records) - 1);
      if (listed[index]) throw InputError("{}:{}: graph {} is listed a second time", indices.name, row + 1, index);
      listed[index] = true;
      records[index].sample.split = split;
      records[index].sample.split_by_scaffold = by_scaffold;
    }
  }
  for (size_t i = 0; !lists.empty() && i < records.size(); ++i) {
    if (listed[i]) continue;
    records[i].problem = "no file under split/ lists it";
    records[i].sample.split = Split::kTrain;
  }
}

}  // namespace

std::optional<Source> read_ogb(const std::vector<File>& files, const Reading& reading) {
  if (find_file(files, "/raw/edge.csv") == nullptr && find_file(files, "/raw/num-node-list.csv") == nullptr)
    return std::nullopt;
  const NumberRows node_counts = read_raw(files, "num-node-list", true),
                   edge_counts = read_raw(files, "num-edge-list", true);
  const NumberRows ends = read_raw(files, "edge", true);
  const NumberRows nodes = read_raw(files, "node-feat", false), edges = read_raw(files, "edge-feat", false);
  edge_counts.require_shape(node_counts.rows, 1, "graphs");
  for (int64_t row = 0; row < node_counts.rows; ++row) {
    if (node_counts[row][0] > kMostNodes)
      throw InputError("{}:{}: a graph may have {} nodes, but this has {}", node_counts.name, row + 1, kMostNodes,
                       node_counts[row][0]);
  }
  if (nodes.name.empty() && total_of(node_counts) > kMostNodes + 100 * ends.rows)
    throw InputError("{} counts far more nodes than there are edges or features for", node_counts.name);
  ends.require_shape(total_of(edge_counts), 2, "edges");
  if (!nodes.name.empty()) nodes.require_shape(total_of(node_counts), 0, "nodes");
  if (!edges.name.empty()) edges.require_shape(ends.rows, 0, "edges");

  const NumberRows labels = reading.labelled() ? read_raw(files, "graph-label", true, node_counts.rows) : NumberRows{};
  Source source =
      numbered_graphs(node_counts.rows, reading.labelled() ? &labels : nullptr, read_target_names(files), reading);
  source.nodes = columns_of(nodes);
  source.edges = columns_of(edges);
  source.molecules = fits_sizes(nodes, kAtomFeatureSizes) && fits_sizes(edges, kBondFeatureSizes);
  // OGB numbers the classes of a set from 0. Those of its sets that have amounts to predict are all molecules.
  const auto is_class_number = [](double value) {
    return std::isnan(value) || (value >= 0 && value == std::floor(value));
  };
  source.class_numbers =
      !source.molecules && labels.columns == 1 && std::ranges::all_of(labels.values, is_class_number);

  const auto add_node = source.nodes.labels > 0 ? add_labels : add_attributes;
  const auto add_edge = source.edges.labels > 0 ? add_labels : add_attributes;
  for (int64_t i = 0, node = 0, edge = 0; i < node_counts.rows; ++i) {
    Graph& graph = source.records[i].graph;
    graph.size = static_cast<int32_t>(node_counts.whole(i, 0, 0, INT32_MAX));
    for (int32_t k = 0; k < graph.size; ++k) add_node(graph.nodes, nodes, node++);
    for (const int64_t last = edge + edge_counts.whole(i, 0, 0, INT32_MAX); edge < last; ++edge) {
      const auto a = static_cast<int32_t>(ends.whole(edge, 0, 0, graph.size - 1));
      const auto b = static_cast<int32_t>(ends.whole(edge, 1, 0, graph.size - 1));
      if (a == b) continue;
      graph.ends.insert(graph.ends.end(), {a, b});
      add_edge(graph.edges, edges, edge);
    }
  }
  assign_splits(files, reading, source.records);
  return source;
}

}  // namespace lockstep::graph
