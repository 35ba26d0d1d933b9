#include "tasks/graph/data/source.h"

#include <array>
#include <cmath>

#include "core/error.h"
#include "core/text.h"

namespace lockstep::graph {
namespace {

/// Labels each node with its degree, and each edge with those of its two ends, where the data has no labels.
void label_by_degree(Source& source) {
  for (Record& record : source.records) {
    Graph& graph = record.graph;
    std::vector<int32_t> degrees(graph.size);
    for (const int32_t node : graph.ends) ++degrees[node];

    if (source.nodes.labels == 0) graph.nodes.labels = degrees;
    if (source.edges.labels == 0) {
      for (const int32_t node : graph.ends) graph.edges.labels.push_back(degrees[node]);
    }
  }

  if (source.nodes.labels == 0) source.nodes = {.labels = 1, .attributes = source.nodes.attributes, .degrees = true};
  if (source.edges.labels == 0) source.edges = {.labels = 2, .attributes = source.edges.attributes, .degrees = true};
}

/// Replaces the targets that equal one of the `codes` in `data.missing` by NaN.
void mark_missing_targets(Source& source, const std::vector<double>& codes) {
  const auto is_code = [&](double number) { return std::ranges::count(codes, number) > 0; };
  for (Record& record : source.records) std::ranges::replace_if(record.labels.numbers, is_code, std::nan(""));
}

/// Throws if the files show signs of more than one layout.
void require_one_set(const fs::path& path, const std::vector<File>& files) {
  std::vector<std::string> signs;
  for (const char* ending : {"/raw/edge.csv", "_A.txt"}) {
    if (const File* file = find_file(files, ending)) signs.push_back(file->name);
  }
  const auto table = std::ranges::find_if(files, [](const File& file) {
    return file.name.find('/') == std::string::npos && file.name.find(".csv") != std::string::npos;
  });
  if (table != files.end()) signs.push_back(table->name);

  if (signs.size() > 1) {
    throw InputError("{} holds several sets ({}); name one, or set data.format", path.string(), list_some(signs, 3));
  }
}

/// Returns "target" for one column, and "target_0", "target_1" and so on for several.
std::vector<std::string> default_target_names(int64_t columns) {
  if (columns <= 1) return {"target"};

  std::vector<std::string> names(columns);
  for (int64_t column = 0; column < columns; ++column) names[column] = fmt::format("target_{}", column);
  return names;
}

}  // namespace

std::string Labels::text(size_t target) const {
  if (is_word(target)) return words[target];
  return std::isnan(numbers[target]) ? "" : fmt::to_string(numbers[target] + 0.0);  // Adding 0 turns -0 into 0.
}

Source read_source(const fs::path& path, const Reading& reading) {
  struct Layout {
    const char* name;
    std::optional<Source> (*read)(const std::vector<File>&, const Reading&);
    const char* description;
  };
  constexpr std::array<Layout, 3> kLayouts{{
      {"ogb", read_ogb, "raw/edge.csv.gz, raw/num-node-list.csv.gz and the rest"},
      {"tu", read_tu, "NAME_A.txt, NAME_graph_indicator.txt and the rest"},
      {"table", read_tables, "a CSV with a column of SMILES, or train.csv, val.csv and test.csv"},
  }};

  const std::vector<File> files = list_files(path);
  if (reading.options.format == "auto") require_one_set(path, files);

  std::string expected;
  for (const auto& [name, read, description] : kLayouts) {
    if (reading.options.format != "auto" && reading.options.format != name) continue;
    expected += fmt::format("\n  {}: {}", name, description);

    auto source = read(files, reading);
    if (!source) continue;
    if (source->records.empty()) throw InputError("{} holds no graphs", path.string());

    label_by_degree(*source);
    mark_missing_targets(*source, reading.options.missing);
    return std::move(*source);
  }

  std::vector<std::string> names(files.size());
  std::ranges::transform(files, names.begin(), &File::name);
  throw InputError("no graphs found in {}, which holds {}. Expected:{}", path.string(),
                   names.empty() ? "no files" : list_some(names, 4), expected);
}

const File* find_file(const std::vector<File>& files, const std::string& ending) {
  const File* found = nullptr;
  for (const File& file : files) {
    const std::string name = "/" + file.name;
    if (!name.ends_with(ending) && !name.ends_with(ending + ".gz")) continue;

    // A file may lie beside a gzipped copy of itself, which is then ignored.
    if (found == nullptr) {
      found = &file;
    } else if (found->name + ".gz" != file.name) {
      throw InputError("there are both {} and {}; name the folder of one set", found->name, file.name);
    }
  }
  return found;
}

Source numbered_graphs(int64_t count, const NumberRows* labels, std::vector<std::string> names,
                       const Reading& reading) {
  Source source{.records = std::vector<Record>(count)};
  for (int64_t i = 0; i < count; ++i) source.records[i].sample.name = fmt::format("graph[{}]", i);
  if (labels == nullptr) return source;

  labels->require_shape(count, 0, "graphs");
  if (std::ssize(names) != labels->columns) names = default_target_names(labels->columns);

  // `data.targets` picks columns by their names, or else gives names to all of them.
  source.targets = reading.options.targets ? *reading.options.targets : names;
  const bool picks =
      std::ranges::all_of(source.targets, [&](const auto& name) { return std::ranges::count(names, name) > 0; });
  if (!picks && source.targets.size() != names.size()) {
    reading.options.targets.refuse(fmt::format("{} has {}", labels->name, list_some(names, 8)));
  }

  for (int64_t target = 0; target < std::ssize(source.targets); ++target) {
    const int64_t column = picks ? std::ranges::find(names, source.targets[target]) - names.begin() : target;
    for (int64_t i = 0; i < count; ++i) source.records[i].labels.numbers.push_back((*labels)[i][column]);
  }
  return source;
}

void add_labels(Features& features, const NumberRows& file, int64_t row) {
  for (int64_t column = 0; column < file.columns; ++column) {
    features.labels.push_back(static_cast<int32_t>(file.whole(row, column, INT32_MIN / 2, INT32_MAX / 2)));
  }
}

void add_attributes(Features& features, const NumberRows& file, int64_t row) {
  for (const double value : file[row]) {
    const auto attribute = static_cast<float>(value);
    if (!std::isfinite(attribute)) throw InputError("{}:{}: an attribute is missing or too large", file.name, row + 1);
    features.attributes.push_back(attribute);
  }
}

}  // namespace lockstep::graph
