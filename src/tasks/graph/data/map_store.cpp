#include "tasks/graph/data/map_store.h"

#include <cmath>
#include <numeric>

namespace lockstep::graph {
namespace {

int32_t as_index(int64_t count) {
  if (count > INT32_MAX)
    throw InputError("the set needs over {} rows or links of one kind; use fewer graphs", INT32_MAX);
  return static_cast<int32_t>(count);
}

}  // namespace

void MapStore::Compressed::append(std::vector<LinkList::Link> links, int64_t rows, int32_t first_column) {
  std::ranges::stable_sort(links, {}, &LinkList::Link::target);
  auto link = links.begin();
  for (int64_t row = 0; row < rows; ++row) {
    for (; link != links.end() && link->target == row; ++link) {
      column.push_back(first_column + link->source);
      if (link->weight == 1) continue;
      weight.resize(column.size(), 1);
      weight.back() = link->weight;
    }
    start.push_back(as_index(std::ssize(column)));
  }
}

SetLinks MapStore::Compressed::release(at::Device device) {
  if (!weight.empty()) weight.resize(column.size(), 1);
  SetLinks links{at::tensor(start).to(device), at::tensor(column).to(device),
                 weight.empty() ? Tensor() : at::tensor(weight).to(device)};
  *this = {};
  return links;
}

void MapStore::add(const GraphMaps& graph) {
  for (const auto& [kind, count] : graph.rows) {
    std::vector<int32_t>& starts = starts_.try_emplace(kind, 1, 0).first->second;
    starts.push_back(as_index(starts.back() + count));
  }
  const auto first_row = [&](const std::string& kind) { return starts_.at(kind).end()[-2]; };
  for (const auto& [name, list] : graph.maps) {
    Map& map = maps_.try_emplace(name, Map{list.target, list.source}).first->second;
    map.growing_by_target.append(list.links, graph.rows.at(list.target), first_row(list.source));
    std::vector<LinkList::Link> reversed = list.links;
    for (LinkList::Link& link : reversed) std::swap(link.target, link.source);
    map.growing_by_source.append(std::move(reversed), graph.rows.at(list.source), first_row(list.target));
  }
}

void MapStore::finish(at::Device device) {
  for (auto& [name, map] : maps_) {
    map.by_target = map.growing_by_target.release(device);
    map.by_source = map.growing_by_source.release(device);
  }
}

int64_t MapStore::rows_of(int64_t graph, const std::string& kind) const {
  const std::vector<int32_t>& starts = starts_.at(kind);
  return starts[graph + 1] - starts[graph];
}

int64_t MapStore::rows_of(int64_t graph) const {
  int64_t rows = 0;
  for (const auto& [kind, starts] : starts_) rows += rows_of(graph, kind);
  return rows;
}

// Each bucket is a captured graph. Rounding every count by itself would give hundreds, so kinds grow together, in
// their proportions over the set: nodes and edges on one ladder, and all that depends on cycles on another.
std::map<std::string, int64_t> MapStore::bucket(const std::map<std::string, int64_t>& counts) const {
  constexpr double kRungsAnOctave = 12, kLowestRung = -3 * kRungsAnOctave, kMultiple = 8;
  const auto usual = [&](const std::string& kind) {
    return static_cast<double>(counts.at(kGraph) * starts_.at(kind).back()) / starts_.at(kGraph).back();
  };
  const auto size_at = [&](double rung, const std::string& kind) {
    return std::llround(kMultiple *
                        std::max(1.0, std::ceil(usual(kind) * std::exp2(rung / kRungsAnOctave) / kMultiple)));
  };
  std::array rungs{kLowestRung, kLowestRung};
  const auto rung_of = [&](const std::string& kind) -> double& {
    return rungs.at(kind == kNode || kind == kEdge ? 0 : 1);
  };
  std::map<std::string, int64_t> sizes = counts;
  for (const auto& [kind, count] : counts) {
    while (kind != kGraph && size_at(rung_of(kind), kind) < count) ++rung_of(kind);
  }
  for (auto& [kind, size] : sizes) {
    if (kind != kGraph) size = size_at(rung_of(kind), kind);
  }
  return sizes;
}

TensorMap MapStore::layout(std::span<const int64_t> graphs) const {
  std::map<std::string, int64_t> counts;
  for (const auto& [kind, starts] : starts_) {
    for (const int64_t graph : graphs) counts[kind] += starts[graph + 1] - starts[graph];
  }
  TensorMap tensors;
  std::vector<int32_t> shifts, used;
  for (const auto& [kind, size] : bucket(counts)) {
    const std::vector<int32_t>& starts = starts_.at(kind);
    std::vector<int32_t> rows(2 * size);
    int32_t next = 0;
    for (int32_t slot = 0; slot < std::ssize(graphs); ++slot) {
      shifts.push_back(next - starts[graphs[slot]]);
      for (int32_t origin = starts[graphs[slot]]; origin < starts[graphs[slot] + 1]; ++origin, ++next) {
        rows[next] = origin;
        rows[size + next] = slot;
      }
    }
    std::fill(rows.begin() + next, rows.begin() + size, -1);
    used.push_back(next);
    tensors["rows/" + kind] = at::tensor(rows).view({2, size});
  }
  tensors["shifts"] = at::tensor(shifts).view({std::ssize(used), -1});
  tensors["counts"] = at::tensor(used);
  return tensors;
}

BatchRows MapStore::rows(const TensorMap& batch, const std::string& kind) const {
  const Tensor& both = batch.at("rows/" + kind);
  return {both[0], both[1], batch.at("shifts")[index_of(kind)]};
}

Tensor MapStore::used_rows(const TensorMap& batch, const std::string& kind) const {
  return batch.at("counts")[index_of(kind)];
}

SparseMap MapStore::map(const TensorMap& batch, const std::string& name) const {
  const Map& map = maps_.at(name);
  return {rows(batch, map.target), rows(batch, map.source), map.by_target, map.by_source};
}

}  // namespace lockstep::graph
