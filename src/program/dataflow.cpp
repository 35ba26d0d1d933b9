#include "program/dataflow.h"

#include <numeric>

namespace lockstep::program {
namespace {

/// For each slot, the first slot of its chain of views. A chain does not pass through a node for which `ends` is true.
std::vector<Slot> chain_starts(const Graph& graph, const std::function<bool(const Node&)>& ends) {
  std::vector<Slot> starts(graph.slots);
  std::iota(starts.begin(), starts.end(), 0);

  for (const Node& node : graph.nodes) {
    const std::vector<Slot> reads = node.reads();
    if (node.returns_alias && !reads.empty() && !ends(node)) starts[node.result] = starts[reads[0]];
  }
  return starts;
}

bool starts_with_any(const std::string& name, const std::vector<std::string>& prefixes) {
  return std::ranges::any_of(prefixes, [&](const std::string& prefix) { return name.starts_with(prefix); });
}

/// For each slot, the result of the last node that reads its elements. The module's tensors and the outputs are read
/// after the last node.
std::vector<Slot> last_readers(const Graph& graph) {
  std::vector<Slot> last(graph.slots);
  for (const Node& node : graph.nodes) {
    if (node.op == "size") continue;
    for (const Slot slot : node.reads()) last[slot] = node.result;
  }

  std::fill_n(last.begin(), graph.state.size(), graph.slots);
  for (const Slot slot : graph.outputs | std::views::values) last[slot] = graph.slots;
  return last;
}

}  // namespace

std::vector<Slot> owners_of_memory(const Graph& graph) {
  return chain_starts(graph, [](const Node&) { return false; });
}

Graph pruned(const Graph& graph, const std::vector<std::string>& outputs) {
  const auto is_wanted = [&](const std::string& name) {
    return std::ranges::any_of(outputs, [&](const std::string& wanted) {
      return wanted.empty() || wanted.ends_with('/') ? name.starts_with(wanted) : name == wanted;
    });
  };

  Graph part = graph;
  std::erase_if(part.outputs, [&](const auto& output) { return !is_wanted(output.first); });

  const std::vector<Slot> owners = owners_of_memory(graph);
  std::vector<bool> needed(graph.slots), memory_needed(graph.slots);
  const auto need = [&](Slot slot) { needed[slot] = memory_needed[owners[slot]] = true; };
  std::ranges::for_each(part.outputs | std::views::values, need);

  for (const Node& node : graph.nodes | std::views::reverse) {
    const bool changes_needed =
        std::ranges::any_of(node.writes, [&](Slot slot) { return memory_needed[owners[slot]]; });
    if (!needed[node.result] && !changes_needed) continue;
    needed[node.result] = true;
    std::ranges::for_each(node.reads(), need);
  }

  std::erase_if(part.nodes, [&](const Node& node) { return !needed[node.result]; });
  return part;
}

std::set<Slot> slots_in_use(const Graph& graph) {
  const auto outputs = graph.outputs | std::views::values;
  std::set<Slot> slots(outputs.begin(), outputs.end());
  for (const Node& node : graph.nodes) std::ranges::copy(node.reads(), std::inserter(slots, slots.end()));
  return slots;
}

bool depends_on_layout(const Graph& graph) {
  const auto reads_strides = [](const Node& node) {
    return starts_with_any(node.op, {"aten::as_strided", "aten::sym_stride", "aten::sym_storage_offset",
                                     "aten::sym_is_contiguous", "aten::is_contiguous"});
  };
  if (std::ranges::any_of(graph.nodes, reads_strides)) return true;

  const auto may_copy = [](const Node& node) {
    return starts_with_any(node.op, {"aten::reshape", "aten::flatten", "aten::ravel", "aten::contiguous"});
  };
  const std::vector<Slot> owners = owners_of_memory(graph);
  const std::vector<Slot> sure_owners = chain_starts(graph, may_copy);
  const std::vector<Slot> last = last_readers(graph);

  std::multimap<Slot, Slot> by_owner;
  for (Slot slot = 0; slot < graph.slots; ++slot) by_owner.emplace(owners[slot], slot);

  // Look for a tensor that is read after a change which reaches it only if some reshape is a view.
  for (const Node& node : graph.nodes) {
    for (const Slot written : node.writes) {
      const auto [first, end] = by_owner.equal_range(owners[written]);
      const auto is_in_doubt = [&](const auto& entry) {
        const Slot other = entry.second;
        return sure_owners[other] != sure_owners[written] && other < node.result && last[other] > node.result;
      };
      if (std::any_of(first, end, is_in_doubt)) return true;
    }
  }
  return false;
}

}  // namespace lockstep::program
