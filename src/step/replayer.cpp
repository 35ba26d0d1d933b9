#include "step/replayer.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/record_function.h>
#include <fmt/ranges.h>

#include <ranges>

#include "core/console.h"
#include "core/text.h"
#include "device/out_of_memory.h"
#include "step/op_trace.h"

namespace lockstep {
namespace {

TensorMap clone_all(const TensorMap& tensors) {
  return map_tensors(tensors, [](const Tensor& tensor) { return tensor.clone(); });
}

std::vector<Tensor> clone_all(std::span<const Tensor> tensors) {
  std::vector<Tensor> copies(tensors.size());
  std::ranges::transform(tensors, copies.begin(), [](const Tensor& tensor) { return tensor.clone(); });
  return copies;
}

/// Views that do not own their memory. Once the tensors themselves are gone, the pool may lend it to other graphs.
TensorMap without_holding(const TensorMap& tensors) {
  return map_tensors(tensors, [](const Tensor& tensor) {
    if (tensor.numel() == 0) return tensor.clone();
    return at::from_blob(tensor.data_ptr(), tensor.sizes(), tensor.strides(), tensor.options());
  });
}

Tensor host_rng_state() { return at::detail::getDefaultCPUGenerator().get_state(); }

bool has_overflowed(std::span<const Tensor> state) {
  return std::ranges::any_of(state, [](const Tensor& tensor) { return (~tensor.isfinite()).any().item<bool>(); });
}

/// The largest difference, as a share of the largest value. NaN is replaced by a fixed number, so it equals NaN.
double difference_between(const Tensor& found, const Tensor& wanted) {
  if (wanted.numel() == 0) return 0;

  const auto numbers = [](const Tensor& tensor) {
    return tensor.is_floating_point() ? tensor.nan_to_num(1e4) : tensor.to(at::kDouble);
  };
  const Tensor reference = numbers(wanted);
  const Tensor largest = numbers(found).sub_(reference).abs_().max();
  return (largest / at::linalg_vector_norm(reference, INFINITY).clamp_min(1e-30)).nan_to_num(1).item<double>();
}

}  // namespace

TensorMap Replayer::run(const Phase& phase, const TensorMap& inputs) {
  RECORD_USER_SCOPE("lockstep " + phase.name);
  const auto range = cuda::nvtx_range(phase.name);
  if (!recorder_) return run_uncaptured(phase, inputs);

  std::string key = phase.name;
  for (const auto& [field, tensor] : inputs) key += fmt::format(" {}:{}", field, fmt::join(tensor.sizes(), "x"));

  const auto [entry, is_new] = graphs_.try_emplace(key);
  Graph& graph = entry->second;
  if (is_new) return run_and_record(phase, inputs, graph);
  if (!graph.replay) return run_uncaptured(phase, inputs);
  return graph.is_checked ? replay(graph, inputs) : run_both_ways(phase, inputs, graph);
}

void Replayer::stop_capturing() {
  graphs_.clear();
  recorder_.reset();
}

bool Replayer::replays_everything() const {
  return !graphs_.empty() && std::ranges::all_of(graphs_ | std::views::values, &Graph::is_checked);
}

bool Replayer::make_room_for(const std::string& what) {
  if (!recorder_) return false;
  failure_ = what + " does not fit in memory beside the step's graphs";
  stop_capturing();
  return true;
}

void Replayer::fail(const Phase& phase, const std::string& problem) {
  failure_ = fmt::format("the graph of the step's {} phase {}", phase.name, problem);
  stop_capturing();
}

// On a GPU, the order of a sum can depend on the memory layout of its input. A replay returns copies, so outputs that
// are laid out differently from a copy are copied here too, and the next phase gets the same bits either way.
TensorMap Replayer::run_uncaptured(const Phase& phase, const TensorMap& inputs) const {
  return map_tensors(phase.run(inputs), [&](const Tensor& output) {
    const bool is_like_a_copy = output.is_non_overlapping_and_dense() && output.storage_offset() == 0;
    return device_.is_cuda() && !is_like_a_copy ? output.clone() : output;
  });
}

// The graphs' memory pool grows with the number of shapes, so a new shape may not fit beside it.
std::optional<TensorMap> Replayer::warm_up(const Phase& phase, const TensorMap& inputs) {
  const std::vector<Tensor> before = clone_all(phase.state);
  const Tensor rng_state = device_.generator().get_state();
  try {
    return run_uncaptured(phase, inputs);
  } catch (const std::exception& error) {
    if (!is_out_of_gpu_memory(error) || graphs_.size() == 1) throw;
  }

  for (size_t i = 0; i < before.size(); ++i) phase.state[i].copy_(before[i]);
  device_.generator().set_state(rng_state);
  make_room_for("a new shape of batch");
  return std::nullopt;
}

// Recording a graph runs no kernels, so there is no state to restore after it.
TensorMap Replayer::run_and_record(const Phase& phase, const TensorMap& inputs, Graph& graph) {
  const Tensor rng_state_before = host_rng_state();
  std::optional<OpTrace> trace(std::in_place);
  const std::optional<TensorMap> outputs = warm_up(phase, inputs);
  std::string obstacle = trace->obstacle();
  const bool has_expected_wait = trace->has_expected_wait();
  trace.reset();
  if (!outputs) return run_uncaptured(phase, inputs);

  if (device_.is_cuda() && !host_rng_state().equal(rng_state_before)) {
    obstacle = "it draws random numbers on the CPU, which a replay would not do again. Draw them on the input's device";
  }
  if (!obstacle.empty()) warn("the step's {} phase runs uncaptured, which is slower, because {}", phase.name, obstacle);
  if (!obstacle.empty() || has_expected_wait) return *outputs;

  try {
    TensorMap held_inputs, held_outputs;
    recorder_->run_in_pool([&] { held_inputs = clone_all(inputs); });
    graph.replay = recorder_->record([&] { held_outputs = phase.run(held_inputs); });
    graph.inputs = without_holding(held_inputs);
    graph.outputs = without_holding(held_outputs);
  } catch (const std::exception& error) {
    fail(phase, "could not be recorded: " + first_line(error.what()));
  }
  return *outputs;
}

TensorMap Replayer::replay(const Graph& graph, const TensorMap& inputs) {
  for (const auto& [field, tensor] : inputs) graph.inputs.at(field).copy_(tensor);
  graph.replay();
  return clone_all(graph.outputs);
}

// This call has other inputs, random numbers and learning rates than the recorded one. So the comparison also catches a
// value that the graph has wrongly frozen.
TensorMap Replayer::run_both_ways(const Phase& phase, const TensorMap& inputs, Graph& graph) {
  constexpr double kAllowedIfItMayVary = 0.05;
  std::vector<Tensor> kept = clone_all(phase.state);
  const Tensor rng_state = device_.generator().get_state();

  TensorMap replayed;
  std::string problem;
  try {
    replayed = replay(graph, inputs);
  } catch (const c10::AcceleratorError& error) {
    problem = "could not be launched: " + first_line(error.what());
  }

  // The state goes back to what it was, and `kept` takes what the replay left.
  for (size_t i = 0; i < kept.size(); ++i) {
    const Tensor before = kept[i];
    kept[i] = phase.state[i].clone();
    phase.state[i].copy_(before);
  }
  device_.generator().set_state(rng_state);

  TensorMap outputs;
  recorder_->run_in_pool([&] { outputs = phase.run(inputs); });
  outputs = clone_all(outputs);

  // A step that overflows is skipped, which proves too little. The next call checks the graph again.
  if (problem.empty() && has_overflowed(phase.state)) return outputs;

  double worst = 0;
  for (size_t i = 0; i < kept.size(); ++i) worst = std::max(worst, difference_between(kept[i], phase.state[i]));
  for (const auto& [name, found] : replayed) worst = std::max(worst, difference_between(found, outputs.at(name)));
  const double allowed = phase.may_vary ? kAllowedIfItMayVary : 0;
  if (problem.empty() && worst > allowed) {
    problem = fmt::format("gave results that differ from the uncaptured ones by {:.2g} of their size", worst);
  }

  graph.is_checked = true;
  if (!problem.empty()) fail(phase, problem);
  return outputs;
}

}  // namespace lockstep
