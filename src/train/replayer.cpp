#include "train/replayer.h"

#include <ATen/record_function.h>
#include <fmt/ranges.h>

#include "core/console.h"
#include "train/op_trace.h"

namespace lockstep {
namespace {

TensorMap clone_all(const TensorMap& tensors) {
  return map_tensors(tensors, [](const Tensor& tensor) { return tensor.clone(); });
}

}  // namespace

TensorMap Replayer::run(const std::string& name, const TensorMap& inputs, const Phase& phase) {
  RECORD_USER_SCOPE("lockstep " + name);
  const auto range = cuda::nvtx_range(name);
  if (!recorder_) return phase(inputs);
  std::string key = name;
  for (const auto& [field, tensor] : inputs) key += fmt::format(" {}:{}", field, fmt::join(tensor.sizes(), "x"));
  const auto [entry, is_new] = graphs_.try_emplace(key);
  Graph& graph = entry->second;
  if (is_new) return run_and_record(name, inputs, phase, graph);
  if (!graph.replay) return phase(inputs);
  for (const auto& [field, tensor] : inputs) graph.inputs.at(field).copy_(tensor);
  graph.replay();
  return clone_all(graph.outputs);  // The graphs share their memory, so the next replay may overwrite these.
}

// The first real call is also the warm-up, and recording runs nothing. So there is no state to restore.
// A capture that fails leaves LibTorch's allocator and generator unusable, hence the trace that looks first.
TensorMap Replayer::run_and_record(const std::string& name, const TensorMap& inputs, const Phase& phase, Graph& graph) {
  TensorMap outputs;
  {
    const OpTrace trace;
    outputs = phase(inputs);
    if (!trace.obstacle().empty()) {
      warn("the step's {} phase runs uncaptured, which is slower, because {}", name, trace.obstacle());
      return outputs;
    }
  }
  graph.inputs = clone_all(inputs);
  graph.replay = recorder_([&graph, phase] { graph.outputs = phase(graph.inputs); });
  return outputs;
}

}  // namespace lockstep
