#include "program/patterns.h"

#include <set>

#include "program/dataflow.h"
#include "program/stand_ins.h"

namespace lockstep::program {
namespace {

using Operators = std::set<std::string_view>;

/// Who makes and who reads each slot, as places in the list of nodes.
struct Links {
  static constexpr size_t kOutside = SIZE_MAX;  ///< The maker of an input, and the reader of an output.

  explicit Links(const Graph& graph)
      : maker(graph.slots, kOutside), readers(graph.slots), owner(owners_of_memory(graph)) {
    for (size_t place = 0; place < graph.nodes.size(); ++place) {
      maker[graph.nodes[place].result] = place;
      for (const Slot slot : graph.nodes[place].reads()) readers[slot].push_back(place);
    }
    for (const Slot slot : graph.outputs | std::views::values) readers[slot].push_back(kOutside);
  }

  std::vector<size_t> maker;
  std::vector<std::vector<size_t>> readers;
  std::vector<Slot> owner;
};

bool is_slot(const Argument& argument, Slot slot) {
  return argument.kind == Argument::Kind::kSlot && argument.slot == slot;
}

/// A run of nodes in which each is the only reader of the one before. It will be computed where its last node stands.
class Chain {
 public:
  Chain(const Graph& graph, const Links& links, const std::vector<bool>& claimed, size_t first)
      : graph_(graph), links_(links), claimed_(claimed), places_{first} {}

  [[nodiscard]] const Node& first() const { return graph_.nodes[places_.front()]; }
  [[nodiscard]] const Node& last() const { return graph_.nodes[places_.back()]; }
  [[nodiscard]] const std::vector<size_t>& places() const { return places_; }

  /// Adds the next node if it is one of these operators, applied to the chain's result.
  bool take(const Operators& operators) {
    const Node* node = next();
    if (node == nullptr || !operators.contains(node->op) || !is_slot(node->arguments[0], last().result)) return false;
    places_.push_back(links_.maker[node->result]);
    return true;
  }

  /// Adds the next node if it is the plain sum of the chain's result and another value, and returns that value.
  Argument take_sum() {
    const Node* node = next();
    if (node == nullptr || (node->op != "aten::add.Tensor" && node->op != "aten::add_.Tensor")) return {};

    const bool comes_first = is_slot(node->arguments[0], last().result);
    const Argument& other = node->arguments[comes_first ? 1 : 0];
    const c10::IValue& factor = node->arguments[2].constant;
    const bool changes_other = !comes_first && !node->writes.empty();
    if (other.kind != Argument::Kind::kSlot || !factor.isInt() || factor.toInt() != 1 || changes_other) return {};

    places_.push_back(links_.maker[node->result]);
    return other;
  }

  /// Whether the first node's input comes from one of these operators, and nothing else reads it.
  [[nodiscard]] bool has_sole_input_from(const Operators& operators) const {
    const Argument& input = first().arguments[0];
    if (input.kind != Argument::Kind::kSlot || links_.maker[input.slot] == Links::kOutside) return false;
    return links_.readers[input.slot].size() == 1 && operators.contains(graph_.nodes[links_.maker[input.slot]].op);
  }

 private:
  /// The only reader of the chain's result, if the chain can be moved past all the nodes before that.
  [[nodiscard]] const Node* next() const {
    const std::vector<size_t>& readers = links_.readers[last().result];
    if (readers.size() != 1 || readers[0] == Links::kOutside || claimed_[readers[0]]) return nullptr;

    for (size_t place = places_.back() + 1; place < readers[0]; ++place) {
      if (!may_move_past(graph_.nodes[place])) return nullptr;
    }
    const Node& node = graph_.nodes[readers[0]];
    return node.region == first().region ? &node : nullptr;
  }

  [[nodiscard]] bool may_move_past(const Node& node) const {
    if (!node.writes.empty() || node.is_random) return false;
    if (first().op != "aten::batch_norm") return true;

    // A norm changes its running statistics, though its schema does not say so. A siamese network uses them twice.
    const auto is_statistic = [&](Slot slot) {
      const auto shares_memory = [&](const Argument& statistic) {
        return statistic.kind == Argument::Kind::kSlot && links_.owner[statistic.slot] == links_.owner[slot];
      };
      return shares_memory(first().arguments[3]) || shares_memory(first().arguments[4]);
    };
    return std::ranges::none_of(node.reads(), is_statistic);
  }

  const Graph& graph_;
  const Links& links_;
  const std::vector<bool>& claimed_;
  std::vector<size_t> places_;
};

/// A kernel's call, and its arguments after those of the chain's first node.
struct Match {
  StandIn call;
  std::vector<Argument> more_arguments;
};

bool take_relu(Chain& chain) { return chain.take({"aten::relu", "aten::relu_"}); }

Match match_convolution(Chain& chain) {
  const bool relu = chain.first().arguments[2].kind == Argument::Kind::kSlot && take_relu(chain);  // It needs a bias.
  return {[relu](const Values& values) { return convolution_stand_in(values, relu); }};
}

Match match_linear(Chain& chain) {
  return {[relu = take_relu(chain)](const Values& values) { return linear_stand_in(values, relu); }};
}

Match match_batch_norm(Chain& chain) {
  // The backward passes of these do not need their results, so the norm's may overwrite its input.
  const bool owns_input = chain.has_sole_input_from(
      {"aten::conv1d", "aten::conv2d", "aten::conv_transpose1d", "aten::conv_transpose2d.input", "aten::linear"});

  const Argument residual = chain.take_sum();
  Activation activation = take_relu(chain) ? Activation::kRelu : Activation::kNone;
  if (activation == Activation::kNone && chain.take({"aten::silu", "aten::silu_"})) activation = Activation::kSilu;

  return {[=](const Values& values) { return batch_norm_stand_in(values, activation, owns_input); }, {residual}};
}

Match match_group_norm(Chain& chain) {
  return {[relu = take_relu(chain)](const Values& values) { return group_norm_stand_in(values, relu); }};
}

Match match_gelu(Chain& chain) {
  if (!chain.take({"aten::dropout"})) return {gelu_stand_in, {{.constant = 0.0}, {.constant = false}}};
  return {gelu_stand_in, {chain.last().arguments[1], chain.last().arguments[2]}};
}

Match match_dropout(Chain& chain) { return {dropout_stand_in, {chain.take_sum()}}; }

/// The patterns, by the operator that each starts with.
const std::map<std::string, std::function<Match(Chain&)>>& patterns() {
  const auto alone = [](const StandIn& call) { return [call](Chain&) { return Match{call}; }; };
  static const std::map<std::string, std::function<Match(Chain&)>> kPatterns{
      {"aten::conv1d", match_convolution},
      {"aten::conv2d", match_convolution},
      {"aten::conv_transpose2d.input", alone(transposed_convolution_stand_in)},
      {"aten::linear", match_linear},
      {"aten::batch_norm", match_batch_norm},
      {"aten::group_norm", match_group_norm},
      {"aten::layer_norm", alone(layer_norm_stand_in)},
      {"aten::max_pool2d", alone(max_pool_stand_in)},
      {"aten::scaled_dot_product_attention", alone(attention_stand_in)},
      {"aten::gelu", match_gelu},
      {"aten::dropout", match_dropout},
  };
  return kPatterns;
}

Node node_for(const Chain& chain, const Match& match, const Graph& graph) {
  const auto function = [call = match.call](Values& values) {
    const Tensor result = call(values);
    values.clear();
    if (result.defined()) values.emplace_back(result);
  };

  Node node{.op = "kernel",
            .function = function,
            .arguments = chain.first().arguments,
            .result = chain.last().result,
            .region = chain.first().region,
            .place = chain.first().place};
  node.arguments.insert(node.arguments.end(), match.more_arguments.begin(), match.more_arguments.end());
  for (const size_t place : chain.places()) node.replaced.push_back(graph.nodes[place]);
  return node;
}

/// Dropout that is switched off returns its argument itself, which a later node may change in place.
bool is_idle_dropout(const Node& node) {
  if (node.op != "aten::dropout") return false;
  const c10::IValue &share = node.arguments[1].constant, &training = node.arguments[2].constant;
  return !share.isDouble() || !training.isBool() || share.toDouble() == 0 || !training.toBool();
}

}  // namespace

void swap_in_kernels(Graph& graph) {
  const Links links(graph);
  std::vector<bool> claimed(graph.nodes.size());
  std::map<size_t, Node> swapped;  // By the place of the last node that each replaces.

  for (size_t place = 0; place < graph.nodes.size(); ++place) {
    const auto pattern = patterns().find(graph.nodes[place].op);
    if (claimed[place] || pattern == patterns().end() || is_idle_dropout(graph.nodes[place])) continue;

    Chain chain(graph, links, claimed, place);
    const Match match = pattern->second(chain);
    swapped[chain.places().back()] = node_for(chain, match, graph);
    for (const size_t taken : chain.places()) claimed[taken] = true;
  }

  std::vector<Node> nodes;
  for (size_t place = 0; place < graph.nodes.size(); ++place) {
    if (swapped.contains(place)) nodes.push_back(std::move(swapped.at(place)));
    if (!claimed[place]) nodes.push_back(std::move(graph.nodes[place]));
  }
  graph.nodes = std::move(nodes);
}

}  // namespace lockstep::program
