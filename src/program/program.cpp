#include "program/program.h"

#include <ATen/record_function.h>

#include "core/error.h"
#include "formats/archive.h"
#include "formats/safetensors.h"
#include "kernels/cpu/choice.h"
#include "program/dataflow.h"
#include "program/patterns.h"

namespace lockstep::program {
namespace {

constexpr const char* kDescriptionMember = "program.json";
constexpr const char* kTensorsMember = "tensors.safetensors";

std::vector<Graph> read_graphs(const Json& stored, const TensorMap& tensors) {
  std::vector<Graph> graphs;
  for (const Json& each : stored) {
    graphs.push_back(read_graph(each));
    for (const std::string& name : graphs.back().state) {
      if (!tensors.contains(name)) throw InputError("it lacks its tensor {}", name);
    }
  }
  if (graphs.empty()) throw InputError("it has no graph");
  return graphs;
}

}  // namespace

std::map<std::string, std::string> read_members(const fs::path& path) {
  // The tensors are stored as they are, and only the description is compressed.
  constexpr size_t kLargestDescription = size_t{1} << 27;
  const std::string bytes = read_file(path);
  return read_zip(bytes, /*most_bytes=*/bytes.size() + kLargestDescription);
}

bool Program::is_in(const std::map<std::string, std::string>& members) { return members.contains(kDescriptionMember); }

Program::Program(const std::map<std::string, std::string>& members) try {
  if (!is_in(members)) throw InputError("it holds no program");
  facts_ = parse_json(members.at(kDescriptionMember));
  if (facts_.at("format").get<int64_t>() > kModuleFormat)
    throw InputError("it was written by a newer lockstep; upgrade this one");

  if (!members.contains(kTensorsMember)) throw InputError("it lacks its tensors");
  read_tensors(members.at(kTensorsMember));

  training_ = read_graphs(facts_.at("graphs").at("train"), tensors_);
  evaluation_ = read_graphs(facts_.at("graphs").at("eval"), tensors_);
  facts_.erase("graphs");
} catch (const Json::exception& error) {
  throw InputError("its description is damaged: {}", error.what());
}

void Program::read_tensors(std::string_view bytes) {
  tensors_ = decode_safetensors(bytes).tensors;
  for (const char* list : {"state", "parameters", "trained"}) {
    for (const std::string name : facts_.at(list)) {
      if (!tensors_.contains(name)) throw InputError("it lacks its tensor {}", name);
    }
  }

  for (const std::string name : facts_.at("trained")) {
    if (!tensors_.at(name).is_floating_point()) throw InputError("its parameter {} does not hold floats", name);
    tensors_.at(name).set_requires_grad(true);
  }
}

Graph Program::graph_for(const Request& request) const {
  return pruned(graphs(request.training).back(), request.outputs);
}

bool Program::depends_on_layout() const {
  return std::ranges::any_of(training_, program::depends_on_layout) ||
         std::ranges::any_of(evaluation_, program::depends_on_layout);
}

void Program::keep_in_eval(const std::string& norm) {
  constexpr size_t kRunningMean = 3, kTraining = 5;  // Among the arguments of aten::batch_norm.
  for (Graph& graph : training_) {
    const Slot mean = std::ranges::find(graph.state, norm + ".running_mean") - graph.state.begin();
    if (mean == graph.state.size()) continue;

    for (Node& node : graph.nodes) {
      if (node.op != "aten::batch_norm") continue;
      const Argument& given = node.arguments[kRunningMean];
      if (given.kind == Argument::Kind::kSlot && given.slot == mean) node.arguments[kTraining] = {.constant = false};
    }
  }
  interpreters_.clear();
}

const Graph& Program::choose_graph(bool training, const TensorMap& inputs) const {
  for (const Graph& graph : graphs(training)) {
    if (graph.misfit(inputs).empty()) return graph;
  }
  throw InputError("{}", graphs(training).back().misfit(inputs));
}

std::string Program::misfit(bool training, const TensorMap& inputs) const try {
  static_cast<void>(choose_graph(training, inputs));
  return {};
} catch (const InputError& error) {
  return error.what();
}

void Program::move_tensors(const Target& target) {
  if (target == target_) return;
  target_ = target;

  // These copies happen once, so the trace of the step's operators must not see them.
  const at::DisableRecordFunctionGuard not_a_part_of_the_step;
  for (const Tensor& tensor : tensors_ | std::views::values) {
    const at::ScalarType type = tensor.scalar_type() == at::kFloat ? target.float_type : tensor.scalar_type();
    if (tensor.device() != target.device || tensor.scalar_type() != type)
      tensor.set_data(tensor.detach().to(target.device, type));
  }
}

TensorMap Program::run(const Request& request, const TensorMap& inputs, const Target& target) try {
  move_tensors(target);
  const Graph& graph = choose_graph(request.training, inputs);

  // Our kernels leave images channels-last, whatever they are given.
  const bool has_kernels = target.float_type == at::kFloat && (!target.device.is_cpu() || cpu::enabled());
  std::pair key(&graph, request);
  key.second.with_kernels = request.with_kernels && has_kernels && facts_.at("channels_last").get<bool>();

  if (!interpreters_.contains(key)) {
    Graph needed = request.outputs.empty() ? graph : pruned(graph, request.outputs);
    if (key.second.with_kernels) swap_in_kernels(needed);
    interpreters_.emplace(key, Interpreter(std::move(needed), tensors_));
  }
  return interpreters_.at(key).run(inputs, target);
} catch (const Json::exception& error) {
  throw InputError("its description is damaged: {}", error.what());
}

}  // namespace lockstep::program
