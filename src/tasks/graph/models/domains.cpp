#include "tasks/graph/models/domains.h"

#include <algorithm>
#include <map>
#include <set>

#include "core/error.h"

namespace lockstep::graph {
namespace {

constexpr size_t kMostCycles = 2000, kLongestPath = 2000;
constexpr int64_t kMostSearchSteps = 20'000'000;

/// A depth-first search for chordless cycles. It grows paths from each node through higher-numbered ones. A path never
/// steps to a neighbour of one of its inner nodes, which would make a chord.
class CycleSearch {
 public:
  CycleSearch(const Graph& graph, size_t longest)
      : longest_(longest), neighbours_(graph.size), inner_neighbours_(graph.size) {
    for (size_t i = 0; i < graph.ends.size(); ++i) neighbours_[graph.ends[i]].insert(graph.ends[i ^ 1]);
  }

  std::vector<Domain> run() {
    for (int32_t start = 0; start < std::ssize(neighbours_); ++start) {
      for (const int32_t second : neighbours_[start]) {
        path_ = {start, second};
        if (second > start) extend();
      }
    }

    std::ranges::stable_sort(cycles_, {}, &Domain::size);
    return std::move(cycles_);
  }

 private:
  void extend() {
    const std::set<int32_t>& around = neighbours_[path_.back()];
    steps_ += std::ssize(around);
    if (cycles_.size() > kMostCycles || steps_ > kMostSearchSteps || path_.size() > kLongestPath) {
      throw InputError("it has over {} chordless cycles, or too many paths to find them; set a lower model.max_cycle",
                       kMostCycles);
    }

    // The last node becomes an inner one. It adds 1 to the count of each candidate, so only a count above 1 is a chord.
    for (const int32_t next : around) ++inner_neighbours_[next];
    for (const int32_t next : around) {
      if (next <= path_[0] || next == path_[1] || inner_neighbours_[next] > 1) continue;

      path_.push_back(next);
      if (neighbours_[path_[0]].contains(next)) {
        if (path_[1] < next) cycles_.push_back(path_);  // Each cycle is found in both directions, and kept in one.
      } else if (path_.size() < longest_) {
        extend();
      }
      path_.pop_back();
    }
    for (const int32_t next : around) --inner_neighbours_[next];
  }

  size_t longest_;
  std::vector<std::set<int32_t>> neighbours_;
  std::vector<int32_t> inner_neighbours_;  // For each node, how many inner nodes of the path are its neighbours.
  Domain path_;
  std::vector<Domain> cycles_;
  int64_t steps_ = 0;
};

}  // namespace

std::vector<Domain> edge_domains(const Graph& graph) {
  std::vector<Domain> edges;
  for (size_t i = 0; i < graph.ends.size(); i += 2) edges.push_back({graph.ends[i], graph.ends[i + 1]});
  return edges;
}

std::vector<Domain> chordless_cycles(const Graph& graph, std::optional<int64_t> longest) {
  return CycleSearch(graph, longest.value_or(graph.size)).run();
}

std::vector<Overlap> find_overlaps(const std::vector<Domain>& sources, const std::vector<Domain>& targets) {
  // For each node, list the targets that hold it, and its place in each.
  std::map<int32_t, std::vector<std::pair<int32_t, int32_t>>> holders;
  for (int32_t target = 0; target < std::ssize(targets); ++target) {
    for (int32_t place = 0; place < std::ssize(targets[target]); ++place) {
      holders[targets[target][place]].emplace_back(target, place);
    }
  }

  std::vector<Overlap> overlaps;
  for (int32_t source = 0; source < std::ssize(sources); ++source) {
    std::map<int32_t, Overlap> by_target;
    for (int32_t place = 0; place < std::ssize(sources[source]); ++place) {
      for (const auto& [target, place_there] : holders[sources[source][place]]) {
        Overlap& overlap = by_target.try_emplace(target, Overlap{source, target}).first->second;
        overlap.in_source.push_back(place);
        overlap.in_target.push_back(place_there);
      }
    }
    for (auto& [target, overlap] : by_target) overlaps.push_back(std::move(overlap));
  }
  return overlaps;
}

std::vector<int64_t> row_starts(const std::vector<Domain>& domains, int order) {
  std::vector<int64_t> starts{0};
  for (const Domain& domain : domains) {
    int64_t rows = 1;
    for (int index = 0; index < order; ++index) rows *= std::ssize(domain);
    starts.push_back(starts.back() + rows);
  }
  return starts;
}

}  // namespace lockstep::graph
