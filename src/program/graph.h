// One exported graph: a flat list of calls over numbered slots. The first slots hold the module's tensors, the next
// ones its inputs, and then each node has one for its result. docs/formats.md describes the stored form.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/json.h"
#include "core/tensor_map.h"

namespace lockstep::program {

using Slot = size_t;
using Values = std::vector<c10::IValue>;

/// Replaces its arguments with its results, as a boxed operator of LibTorch does.
using Function = std::function<void(Values&)>;

struct Argument {
  enum class Kind : uint8_t {
    kConstant,
    kSlot,
    kList,       ///< A list with at least one item that is not a constant.
    kDevice,     ///< The device that the run is on.
    kFloatType,  ///< The run's type for weights, which was float32 when the graph was exported.
  };

  Kind kind = Kind::kConstant;
  c10::IValue constant;
  Slot slot = 0;
  std::vector<Argument> items;
  c10::TypePtr type;  ///< What the operator takes here. For a list, the type of its items.

  /// Adds the slots that it reads.
  void list_slots(std::vector<Slot>& slots) const;
};

/// A `torch.autocast` block in the user's code.
struct AutocastRegion {
  std::optional<at::ScalarType> type;  ///< Empty if the block turns autocast off.
  bool only_on_gpu = false;

  bool operator==(const AutocastRegion&) const = default;
};

/// The blocks of the user's code that a node lies in.
struct Region {
  bool no_grad = false;
  std::optional<AutocastRegion> autocast;
  std::optional<Slot> only_if;  ///< In a branch of `torch.cond`: the slot that says whether the branch is taken.

  bool operator==(const Region&) const = default;
};

struct Node {
  std::string op;  ///< "aten::add.Tensor", or a function of sizes such as "floordiv".
  Function function;
  std::vector<Argument> arguments;
  Slot result = 0;
  Region region;
  std::string place;  ///< The user's file and line, for messages.

  std::vector<Slot> writes;  ///< The tensors that it changes in place.
  bool is_random = false;
  bool returns_alias = false;  ///< Its result may share memory with its first argument.

  /// If this node stands for one of our kernels: the nodes that it replaces. They run in its place when its `function`
  /// leaves no result, which is how a kernel says that it cannot take these arguments.
  std::vector<Node> replaced;

  std::vector<Slot> last_reads;  ///< The slots that no later node needs. `Interpreter` fills this in.

  [[nodiscard]] std::vector<Slot> reads() const;
};

struct Input {
  std::string name;
  at::ScalarType type;
  std::vector<std::optional<int64_t>> sizes;  ///< Empty where any size will do.
};

/// Something that the user's code assumed of the inputs' sizes when it was exported, such as that a height is even.
struct Condition {
  Json expression;
  std::string text, place;
};

struct Graph {
  std::vector<std::string> state;  ///< The names of the tensors in the first slots.
  std::vector<Input> inputs;
  std::vector<Condition> conditions;
  std::vector<Node> nodes;
  std::map<std::string, Slot> outputs;
  size_t slots = 0;

  [[nodiscard]] Slot slot_of_input(size_t input) const { return state.size() + input; }

  /// Why the graph does not hold for these inputs; empty if it does. Inputs that are not given are not judged.
  [[nodiscard]] std::string misfit(const TensorMap& given) const;
};

/// Reads a stored graph. Refuses one that is malformed, or that calls an operator which is not allowed.
Graph read_graph(const Json& stored);

}  // namespace lockstep::program
