// Describes what a model needs of one graph's structure. A model's tensors have rows of several kinds, such as nodes
// and edges. Each gather, scatter or pooling between two kinds is a product with a sparse matrix, which is called a
// map.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/error.h"

namespace lockstep::graph {

// Every graph has these kinds of rows. A model may add others.
inline constexpr const char *kGraph = "graph", *kNode = "node", *kEdge = "edge";

/// One map, as a list of its non-zero entries.
struct LinkList {
  struct Link {
    int32_t target, source;
    double weight;
  };

  static constexpr size_t kMostLinks = 4'000'000;

  std::string target, source;  ///< The kinds of the rows of the output and of the input.
  std::vector<Link> links;

  [[nodiscard]] bool is_of_cycles() const {
    const std::string kinds = target + source;
    return kinds.find("cycle") != std::string::npos || kinds.find("ring") != std::string::npos;
  }

  /// Adds an entry, so that row `to` of the target gets `weight` times row `from` of the source.
  void add(int64_t to, int64_t from, double weight = 1) {
    if (links.size() == kMostLinks) {
      const char* cause =
          is_of_cycles() ? "its cycles overlap too much, so lower model.max_cycle" : "it has too many nodes or edges";
      throw InputError("{}; the limit is {} entries in one map", cause, kMostLinks);
    }
    links.push_back({static_cast<int32_t>(to), static_cast<int32_t>(from), weight});
  }

  /// Turns each target row's sum into a mean.
  void average() {
    std::map<int32_t, double> counts;
    for (const Link& link : links) ++counts[link.target];
    for (Link& link : links) link.weight /= counts[link.target];
  }
};

/// The maps of one graph. All graphs of a dataset must name the same kinds and maps, even if theirs are empty.
struct GraphMaps {
  std::map<std::string, int64_t> rows;  ///< The number of rows of each kind.
  std::map<std::string, LinkList> maps;

  /// Adds an empty map from rows of the kind `source` to rows of the kind `target`.
  LinkList& add(const std::string& name, const std::string& target, const std::string& source) {
    LinkList& list = maps[name];
    list = {.target = target, .source = source};
    return list;
  }
};

}  // namespace lockstep::graph
