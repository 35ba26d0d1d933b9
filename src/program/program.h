// A program: a PyTorch module as `torch.export` gave it, with its tensors and a description. python/lockstep/own writes
// the file, and docs/formats.md describes it. It is data, and can only ask for arithmetic on tensors.
#pragma once

#include <set>

#include "core/files.h"
#include "program/interpreter.h"

namespace lockstep::program {

/// The version of the files that `save_model` writes. Those of format 1 hold TorchScript.
inline constexpr int kModuleFormat = 2;

/// What a caller wants of a program.
struct Request {
  bool training = false;
  std::vector<std::string> outputs;  ///< The outputs to compute, as for `pruned`. Empty for the whole graph.
  bool with_kernels = true;          ///< Whether our kernels may stand in for ATen's calls.

  auto operator<=>(const Request&) const = default;
};

class Program {
 public:
  /// Whether these are the members of a program's zip file.
  static bool is_in(const std::map<std::string, std::string>& members);

  /// Refuses a program that is damaged, of a newer format, or calls what it may not. Errors do not name the file.
  explicit Program(const std::map<std::string, std::string>& members);

  /// The description, without the graphs.
  [[nodiscard]] const Json& facts() const { return facts_; }

  /// The parameters, the buffers and the constants. Whoever moves them must use `set_data`.
  [[nodiscard]] const TensorMap& tensors() const { return tensors_; }

  /// The inputs, in the order of the module's arguments.
  [[nodiscard]] const std::vector<Input>& inputs() const { return graphs(/*training=*/true).back().inputs; }

  /// The part of the most general graph that a request needs.
  [[nodiscard]] Graph graph_for(const Request& request) const;

  /// Whether the graphs themselves show that they need tensors laid out as they were exported.
  [[nodiscard]] bool depends_on_layout() const;

  /// Makes this batch norm use its stored statistics in training too.
  void keep_in_eval(const std::string& norm);

  /// Why no graph holds for the sizes of these inputs; empty if one does.
  [[nodiscard]] std::string misfit(bool training, const TensorMap& inputs) const;

  /// Runs the first graph that holds for the sizes of these inputs.
  TensorMap run(const Request& request, const TensorMap& inputs, const Target& target);

 private:
  [[nodiscard]] const std::vector<Graph>& graphs(bool training) const { return training ? training_ : evaluation_; }
  [[nodiscard]] const Graph& choose_graph(bool training, const TensorMap& inputs) const;
  void read_tensors(std::string_view bytes);
  void move_tensors(const Target& target);

  Json facts_;
  TensorMap tensors_;
  std::vector<Graph> training_, evaluation_;  // Those for special sizes come first.
  std::map<std::pair<const Graph*, Request>, Interpreter> interpreters_;
  Target target_;
};

/// The members of a module's zip file, by name. Errors do not name the file.
std::map<std::string, std::string> read_members(const fs::path& path);

}  // namespace lockstep::program
