#include "tasks/graph/data/map_store.h"

#include <cmath>
#include <numeric>

namespace lockstep::graph {
namespace {

int32_t as_index(int64_t count) {
  if (count > INT32_MAX) {
    throw InputError("the set needs over {} rows or links of one kind; use fewer graphs", INT32_MAX);
  }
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
    std::vector<int32_t>& starts = starts_[kind];
    if (starts.empty()) starts.push_back(0);
    starts.push_back(as_index(starts.back() + count));
  }

  // Each map is stored with its transpose, which the backward pass needs.
  const auto first_row = [&](const std::string& kind) {
    const std::vector<int32_t>& starts = starts_.at(kind);
    return starts[starts.size() - 2];  // Of the graph that is being added.
  };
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

/// Returns the padded number of rows of each kind, for a batch with these `counts`.
///
/// Each distinct result is captured as its own CUDA graph, and rounding every count by itself would give hundreds. So
/// the kinds grow together, in their proportions over the dataset, on two geometric ladders: one for nodes and edges,
/// and one for all that depends on cycles. Rung 0 is the size of an average batch.
std::map<std::string, int64_t> MapStore::bucket(const std::map<std::string, int64_t>& counts) const {
  constexpr double kRungsPerDoubling = 12;
  constexpr double kLowestRung = -3 * kRungsPerDoubling;
  constexpr double kMultiple = 8;  // Sizes are multiples of this.
  const auto size_at = [&](double rung, const std::string& kind) {
    const double average = static_cast<double>(counts.at(kGraph) * starts_.at(kind).back()) / starts_.at(kGraph).back();
    const double rows = average * std::exp2(rung / kRungsPerDoubling);
    return std::llround(kMultiple * std::max(1.0, std::ceil(rows / kMultiple)));
  };
  const auto ladder_of = [](const std::string& kind) { return kind == kNode || kind == kEdge ? 0 : 1; };

  // Climb each ladder until all of its kinds fit.
  std::array rungs{kLowestRung, kLowestRung};
  for (const auto& [kind, count] : counts) {
    if (kind == kGraph) continue;
    double& rung = rungs.at(ladder_of(kind));
    while (size_at(rung, kind) < count) ++rung;
  }

  std::map<std::string, int64_t> sizes = counts;
  for (auto& [kind, size] : sizes) {
    if (kind != kGraph) size = size_at(rungs.at(ladder_of(kind)), kind);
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
    std::vector<int32_t> rows(2 * size);  // The origin of each row, and then the slot of its graph.
    int32_t next = 0;
    for (int32_t slot = 0; slot < std::ssize(graphs); ++slot) {
      const int64_t graph = graphs[slot];
      shifts.push_back(next - starts[graph]);
      for (int32_t origin = starts[graph]; origin < starts[graph + 1]; ++origin) {
        rows[next] = origin;
        rows[size + next] = slot;
        ++next;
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
