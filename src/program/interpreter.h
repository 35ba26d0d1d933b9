// Runs a graph, call by call, through LibTorch's dispatcher. Autograd records the calls as it would those of Python
// code, and a GPU replays them with no interpreter at all.
#pragma once

#include "program/graph.h"

namespace lockstep::program {

/// Where a graph runs.
struct Target {
  at::Device device = at::kCPU;
  at::ScalarType float_type = at::kFloat;  ///< Float32, or float64 for checking arithmetic.

  bool operator==(const Target&) const = default;

  /// The target of a run whose tensors are like this one.
  static Target of(const Tensor& like) {
    return {like.device(), like.scalar_type() == at::kDouble ? at::kDouble : at::kFloat};
  }
};

class Interpreter {
 public:
  /// `tensors` are the module's, by name. They must stay the same objects, though their data may move.
  Interpreter(Graph graph, const TensorMap& tensors);

  /// Returns the outputs by name. A call that fails throws an InputError that names the user's line.
  [[nodiscard]] TensorMap run(const TensorMap& inputs, const Target& target) const;

 private:
  struct UsedInput {
    std::string name;
    Slot slot;
    bool is_changed;  // The graph changes it in place, and so gets a copy.
  };

  Graph graph_;
  Values first_slots_;
  std::vector<UsedInput> inputs_;
};

}  // namespace lockstep::program
