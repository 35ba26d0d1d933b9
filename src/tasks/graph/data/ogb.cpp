// Reads the raw folders of the Open Graph Benchmark (OGB).
#include <cmath>

#include "core/error.h"
#include "formats/smiles.h"
#include "formats/table.h"
#include "tasks/graph/data/source.h"

namespace lockstep::graph {
namespace {

constexpr int64_t kMostNodes = 4'000'000;

/// Reads raw/NAME.csv.gz, which must exist.
NumberRows read_raw(const std::vector<File>& files, const std::string& name, int64_t known_rows = 0) {
  const File* file = find_file(files, "/raw/" + name + ".csv");
  if (file == nullptr) throw InputError("this looks like an OGB folder, but has no raw/{}.csv.gz", name);
  return read_number_rows(*file, known_rows);
}

/// Reads raw/NAME.csv.gz. If it does not exist, the result has no name and no rows.
NumberRows read_optional_raw(const std::vector<File>& files, const std::string& name) {
  const File* file = find_file(files, "/raw/" + name + ".csv");
  return file != nullptr ? read_number_rows(*file) : NumberRows{};
}

int64_t count_at(const NumberRows& counts, int64_t row) { return counts.whole(row, /*column=*/0, 0, INT32_MAX); }

int64_t total_of(const NumberRows& counts) {
  int64_t total = 0;
  for (int64_t row = 0; row < counts.rows; ++row) total += count_at(counts, row);
  return total;
}

/// The files that hold the graphs, one graph after another.
struct OgbFiles {
  NumberRows node_counts, edge_counts;  ///< One row per graph.
  NumberRows ends;                      ///< One row per edge, with its two nodes.
  NumberRows node_features, edge_features;
};

void check_shapes(const OgbFiles& raw) {
  const NumberRows& node_counts = raw.node_counts;
  raw.edge_counts.require_shape(node_counts.rows, 1, "graphs");

  // Without a file of features, nothing else would stop a damaged count from taking all the memory.
  for (int64_t row = 0; row < node_counts.rows; ++row) {
    if (node_counts[row][0] > kMostNodes) {
      throw InputError("{}:{}: a graph may have {} nodes, but this has {}", node_counts.name, row + 1, kMostNodes,
                       node_counts[row][0]);
    }
  }
  if (raw.node_features.name.empty() && total_of(node_counts) > kMostNodes + 100 * raw.ends.rows) {
    throw InputError("{} counts far more nodes than there are edges or features for", node_counts.name);
  }

  raw.ends.require_shape(total_of(raw.edge_counts), 2, "edges");
  if (!raw.node_features.name.empty()) raw.node_features.require_shape(total_of(node_counts), 0, "nodes");
  if (!raw.edge_features.name.empty()) raw.edge_features.require_shape(raw.ends.rows, 0, "edges");
}

/// Gives each record its nodes and edges. Self-loops are dropped.
void build_graphs(const OgbFiles& raw, Source& source) {
  const auto add_node = source.nodes.labels > 0 ? add_labels : add_attributes;
  const auto add_edge = source.edges.labels > 0 ? add_labels : add_attributes;

  int64_t first_node = 0, first_edge = 0;
  for (int64_t i = 0; i < raw.node_counts.rows; ++i) {
    Graph& graph = source.records[i].graph;
    graph.size = static_cast<int32_t>(count_at(raw.node_counts, i));
    for (int32_t node = 0; node < graph.size; ++node) add_node(graph.nodes, raw.node_features, first_node + node);
    first_node += graph.size;

    const int64_t end_edge = first_edge + count_at(raw.edge_counts, i);
    for (int64_t edge = first_edge; edge < end_edge; ++edge) {
      const auto a = static_cast<int32_t>(raw.ends.whole(edge, /*column=*/0, 0, graph.size - 1));
      const auto b = static_cast<int32_t>(raw.ends.whole(edge, /*column=*/1, 0, graph.size - 1));
      if (a == b) continue;
      graph.ends.insert(graph.ends.end(), {a, b});
      add_edge(graph.edges, raw.edge_features, edge);
    }
    first_edge = end_edge;
  }
}

/// A file of whole numbers holds labels, and any other holds attributes.
Columns columns_of(const NumberRows& file) {
  const bool whole = std::ranges::all_of(file.values, [](double value) { return value == std::floor(value); });
  return whole ? Columns{.labels = file.columns} : Columns{.attributes = file.columns};
}

/// Whether a file has one label column for each of `sizes`, with values from 0 to below that size.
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

/// Reads the lists under split/, if the config wants the dataset's own split or asks for the kind that they are.
void assign_splits(const std::vector<File>& files, const Reading& reading, std::vector<Record>& records) {
  std::vector<File> lists = files;
  std::erase_if(lists, [](const File& file) { return ("/" + file.name).find("/split/") == std::string::npos; });
  const bool by_scaffold = find_file(lists, "/scaffold/train.csv") != nullptr;
  if (!reading.wants_own_splits() && (reading.split != "scaffold" || !by_scaffold)) return;

  struct SplitList {
    const char* name;
    Split split;
  };
  constexpr std::array<SplitList, 3> kLists{{{"train", Split::kTrain}, {"valid", Split::kVal}, {"test", Split::kTest}}};

  std::vector<bool> listed(records.size());
  for (const auto& [name, split] : kLists) {
    const File* file = find_file(lists, fmt::format("{}/{}.csv", by_scaffold ? "/scaffold" : "", name));
    if (file == nullptr) continue;

    const NumberRows indices = read_number_rows(*file);
    for (int64_t row = 0; row < indices.rows; ++row) {
      const int64_t index = indices.whole(row, /*column=*/0, 0, std::ssize(records) - 1);
      if (listed[index]) throw InputError("{}:{}: graph {} is listed a second time", indices.name, row + 1, index);
      listed[index] = true;
      records[index].sample.split = split;
      records[index].sample.split_by_scaffold = by_scaffold;
    }
  }
  if (lists.empty()) return;

  for (size_t i = 0; i < records.size(); ++i) {
    if (listed[i]) continue;
    records[i].problem = "no file under split/ lists it";
    records[i].sample.split = Split::kTrain;
  }
}

}  // namespace

std::optional<Source> read_ogb(const std::vector<File>& files, const Reading& reading) {
  if (find_file(files, "/raw/edge.csv") == nullptr && find_file(files, "/raw/num-node-list.csv") == nullptr) {
    return std::nullopt;
  }

  const OgbFiles raw{.node_counts = read_raw(files, "num-node-list"),
                     .edge_counts = read_raw(files, "num-edge-list"),
                     .ends = read_raw(files, "edge"),
                     .node_features = read_optional_raw(files, "node-feat"),
                     .edge_features = read_optional_raw(files, "edge-feat")};
  check_shapes(raw);

  const int64_t graphs = raw.node_counts.rows;
  const NumberRows labels = reading.labelled() ? read_raw(files, "graph-label", /*known_rows=*/graphs) : NumberRows{};
  Source source = numbered_graphs(graphs, reading.labelled() ? &labels : nullptr, read_target_names(files), reading);
  source.nodes = columns_of(raw.node_features);
  source.edges = columns_of(raw.edge_features);
  source.molecules =
      fits_sizes(raw.node_features, kAtomFeatureSizes) && fits_sizes(raw.edge_features, kBondFeatureSizes);

  // OGB numbers classes from 0, and its only regression datasets are of molecules.
  const auto is_class_number = [](double value) {
    return std::isnan(value) || (value >= 0 && value == std::floor(value));
  };
  source.class_numbers =
      !source.molecules && labels.columns == 1 && std::ranges::all_of(labels.values, is_class_number);

  build_graphs(raw, source);
  assign_splits(files, reading, source.records);
  return source;
}

}  // namespace lockstep::graph
