// What a model needs of one graph's structure: kinds of rows, and sparse linear maps between them.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/error.h"

namespace lockstep::graph {

// Every graph has these kinds of rows. A model may add others.
inline constexpr const char *kGraph = "graph", *kNode = "node", *kEdge = "edge";

struct LinkList {
  struct Link {
    int32_t target, source;
    double weight;
  };

  static constexpr size_t kMostLinks = 4'000'000;

  std::string target, source;  ///< Kinds of rows.
  std::vector<Link> links;

  [[nodiscard]] bool is_of_cycles() const {
    const std::string kinds = target + source;
    return kinds.find("cycle") != std::string::npos || kinds.find("ring") != std::string::npos;
  }

  /// Row `to` of the target gets `weight` times row `from` of the source.
  void add(int64_t to, int64_t from, double weight = 1) {
    if (links.size() == kMostLinks)
      throw InputError(
          "{}; the limit is {} entries in one map",
          is_of_cycles() ? "its cycles overlap too much, so lower model.max_cycle" : "it has too many nodes or edges",
          kMostLinks);
    links.push_back({static_cast<int32_t>(to), static_cast<int32_t>(from), weight});
  }

  /// Turns each target row's sum into a mean.
  void average() {
    std::map<int32_t, double> counts;
    for (const Link& link : links) ++counts[link.target];
    for (Link& link : links) link.weight /= counts[link.target];
  }
};

/// All graphs of a set must name the same rows and maps, even if theirs are empty.
struct GraphMaps {
  std::map<std::string, int64_t> rows;
  std::map<std::string, LinkList> maps;

  LinkList& add(const std::string& name, const std::string& target, const std::string& source) {
    return maps[name] = {target, source};
  }
};

}  // namespace lockstep::graph
