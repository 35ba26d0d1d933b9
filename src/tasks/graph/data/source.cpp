#include "tasks/graph/data/source.h"

#include <array>
#include <cmath>

#include "core/error.h"
#include "core/text.h"

namespace lockstep::graph {
namespace {

void label_by_degree(Source& source) {
  for (Record& record : source.records) {
    Graph& graph = record.graph;
    std::vector<int32_t> degrees(graph.size);
    for (const int32_t node : graph.ends) ++degrees[node];
    if (source.nodes.labels == 0) graph.nodes.labels = degrees;
    if (source.edges.labels > 0) continue;
    for (const int32_t node : graph.ends) graph.edges.labels.push_back(degrees[node]);
  }
  if (source.nodes.labels == 0) source.nodes = {1, source.nodes.attributes, true};
  if (source.edges.labels == 0) source.edges = {2, source.edges.attributes, true};
}

void require_one_set(const fs::path& path, const std::vector<File>& files) {
  std::vector<std::string> signs;
  for (const char* ending : {"/raw/edge.csv", "_A.txt"}) {
    if (const File* file = find_file(files, ending)) signs.push_back(file->name);
  }
  const auto table = std::ranges::find_if(files, [](const File& file) {
    return file.name.find('/') == std::string::npos && file.name.find(".csv") != std::string::npos;
  });
  if (table != files.end()) signs.push_back(table->name);
  if (signs.size() > 1)
    throw InputError("{} holds several sets ({}); name one, or set data.format", path.string(), list_some(signs, 3));
}

}  // namespace

std::string Labels::text(size_t target) const {
  if (is_word(target)) return words[target];
  return std::isnan(numbers[target]) ? "" : fmt::to_string(numbers[target] + 0.0);
}

Source read_source(const fs::path& path, const Reading& reading) {
  struct Layout {
    const char* name;
    std::optional<Source> (*read)(const std::vector<File>&, const Reading&);
    const char* looks;
  };
  constexpr std::array<Layout, 3> kLayouts{{
      {"ogb", read_ogb, "raw/edge.csv.gz, raw/num-node-list.csv.gz and the rest"},
      {"tu", read_tu, "NAME_A.txt, NAME_graph_indicator.txt and the rest"},
      {"table", read_tables, "a CSV with a column of SMILES, or train.csv, val.csv and test.csv"},
  }};
  const std::vector<File> files = list_files(path);
  if (reading.options.format == "auto") require_one_set(path, files);
  std::string expected;
  for (const auto& [name, read, looks] : kLayouts) {
    if (reading.options.format != "auto" && reading.options.format != name) continue;
    expected += fmt::format("\n  {}: {}", name, looks);
    auto source = read(files, reading);
    if (!source) continue;
    if (source->records.empty()) throw InputError("{} holds no graphs", path.string());
    label_by_degree(*source);
    for (Record& record : source->records) {
      const auto is_code = [&](double number) { return std::ranges::count(reading.options.missing, number) > 0; };
      std::ranges::replace_if(record.labels.numbers, is_code, std::nan(""));
    }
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
    if (found != nullptr && found->name + ".gz" != file.name)
      throw InputError("there are both {} and {}; name the folder of one set", found->name, file.name);
    if (found == nullptr) found = &file;
  }
  return found;
}

Source numbered_graphs(int64_t count, const NumberRows* labels, std::vector<std::string> names,
                       const Reading& reading) {
  Source source{std::vector<Record>(count)};
  for (int64_t i = 0; i < count; ++i) source.records[i].sample.name = fmt::format("graph[{}]", i);
  if (labels == nullptr) return source;
  labels->require_shape(count, 0, "graphs");
  if (std::ssize(names) != labels->columns) {
    names = {"target"};
    if (labels->columns > 1) names.clear();
    while (std::ssize(names) < labels->columns) names.push_back(fmt::format("target_{}", names.size()));
  }
  // data.targets picks columns by their names, or else gives names to all of them.
  source.targets = reading.options.targets ? *reading.options.targets : names;
  const bool picks =
      std::ranges::all_of(source.targets, [&](const auto& name) { return std::ranges::count(names, name) > 0; });
  if (!picks && source.targets.size() != names.size())
    reading.options.targets.refuse(fmt::format("{} has {}", labels->name, list_some(names, 8)));
  for (int64_t target = 0; target < std::ssize(source.targets); ++target) {
    const int64_t column = picks ? std::ranges::find(names, source.targets[target]) - names.begin() : target;
    for (int64_t i = 0; i < count; ++i) source.records[i].labels.numbers.push_back((*labels)[i][column]);
  }
  return source;
}

void add_labels(Features& features, const NumberRows& file, int64_t row) {
  for (int64_t column = 0; column < file.columns; ++column)
    features.labels.push_back(static_cast<int32_t>(file.whole(row, column, INT32_MIN / 2, INT32_MAX / 2)));
}

void add_attributes(Features& features, const NumberRows& file, int64_t row) {
  for (const double value : file[row]) {
    if (!std::isfinite(features.attributes.emplace_back(static_cast<float>(value))))
      throw InputError("{}:{}: an attribute is missing or too large", file.name, row + 1);
  }
}

}  // namespace lockstep::graph
