#include "program/interpreter.h"

#include <ATen/autocast_mode.h>

#include "core/error.h"
#include "core/text.h"
#include "device/out_of_memory.h"
#include "kernels/layer_watch.h"
#include "program/dataflow.h"
#include "program/operators.h"

namespace lockstep::program {
namespace {

/// Sets autocast as a block of the user's code does, for as long as it lives.
class AutocastBlock {
 public:
  AutocastBlock(const AutocastRegion& region, at::DeviceType device)
      : device_(device),
        was_on_(at::autocast::is_autocast_enabled(device)),
        type_before_(at::autocast::get_autocast_dtype(device)) {
    if (!region.only_on_gpu || device != at::kCPU) set(region.type.has_value(), region.type.value_or(type_before_));
  }
  AutocastBlock(const AutocastBlock&) = delete;
  AutocastBlock& operator=(const AutocastBlock&) = delete;

  ~AutocastBlock() {
    set(was_on_, type_before_);
    at::autocast::clear_cache();  // Its casts of the weights may have another type than those outside.
  }

 private:
  void set(bool on, at::ScalarType type) const {
    at::autocast::set_autocast_enabled(device_, on);
    at::autocast::set_autocast_dtype(device_, type);
  }

  at::DeviceType device_;
  bool was_on_;
  at::ScalarType type_before_;
};

/// The values of one run of a graph.
struct Frame {
  Values slots;
  Target target;
  int64_t samples;
  Values stack;

  [[nodiscard]] c10::IValue value_of(const Argument& argument) const {
    using enum Argument::Kind;
    if (argument.kind == kSlot) return converted(slots[argument.slot], *argument.type);
    if (argument.kind == kConstant) return argument.constant;
    if (argument.kind == kDevice) return target.device;
    if (argument.kind == kFloatType) return target.float_type;

    const c10::impl::GenericList list(argument.type);
    for (const Argument& item : argument.items) list.push_back(value_of(item));
    return list;
  }

  void call(const Node& node) {
    stack.clear();
    for (const Argument& argument : node.arguments) stack.push_back(value_of(argument));
    if (node.op == "samples") stack.emplace_back(samples);

    const LayerWatch* watch = LayerWatch::current();
    const bool no_grad = node.region.no_grad && (watch == nullptr || !watch->needs_gradients);
    const at::AutoGradMode gradients(at::GradMode::is_enabled() && !no_grad);
    std::optional<AutocastBlock> autocast;
    if (node.region.autocast) autocast.emplace(*node.region.autocast, target.device.type());

    if (watch != nullptr && stack.size() > 1 && stack[0].isTensor() && stack[1].isTensor())
      watch->before_layer(stack[0].toTensor(), stack[1].toTensor());
    node.function(stack);
    if (watch != nullptr && stack.size() == 1 && stack[0].isTensor()) watch->after_call(stack[0].toTensor());

    // Some calls on whole numbers, such as a division, give PyTorch's default type.
    if (target.float_type != at::kDouble) return;
    for (c10::IValue& result : stack) {
      if (result.isTensor() && result.toTensor().scalar_type() == at::kFloat)
        result = result.toTensor().to(at::kDouble);
    }
  }

  void run(const Node& node) try {
    const std::optional<Slot> taken = node.region.only_if;
    if (taken && (slots[*taken].isNone() || !slots[*taken].toBool())) return;

    call(node);
    if (stack.empty() && !node.replaced.empty()) {
      for (const Node& part : node.replaced) run(part);
    } else {
      slots[node.result] = stack.size() == 1 ? std::move(stack[0]) : c10::IValue(c10::ivalue::Tuple::create(stack));
    }
  } catch (const c10::Error& error) {
    if (is_out_of_memory(error)) throw;
    throw InputError("{}, at {}", first_line(error.what_without_backtrace()),
                     node.place.empty() ? node.op : node.place);
  }
};

}  // namespace

Interpreter::Interpreter(Graph graph, const TensorMap& tensors) : graph_(std::move(graph)) {
  for (const std::string& name : graph_.state) first_slots_.emplace_back(tensors.at(name));
  first_slots_.resize(graph_.slots);

  const std::vector<Slot> owners = owners_of_memory(graph_);
  std::set<Slot> changed;
  for (const Node& node : graph_.nodes) {
    for (const Slot slot : node.writes) changed.insert(owners[slot]);
  }

  const std::set<Slot> used = slots_in_use(graph_);
  for (size_t i = 0; i < graph_.inputs.size(); ++i) {
    const Slot slot = graph_.slot_of_input(i);
    if (used.contains(slot)) inputs_.push_back({graph_.inputs[i].name, slot, changed.contains(slot)});
  }

  // A value is dropped after its last use, as Python would drop it.
  const auto outputs = graph_.outputs | std::views::values;
  std::set<Slot> needed_later(outputs.begin(), outputs.end());
  for (Node& node : graph_.nodes | std::views::reverse) {
    for (const Slot slot : node.reads()) {
      if (needed_later.insert(slot).second) node.last_reads.push_back(slot);
    }
  }
}

TensorMap Interpreter::run(const TensorMap& inputs, const Target& target) const {
  Frame frame{.slots = first_slots_, .target = target, .samples = inputs.empty() ? 0 : inputs.begin()->second.size(0)};
  for (const auto& [name, slot, is_changed] : inputs_) {
    if (!inputs.contains(name)) throw InputError("it needs {}", name);
    frame.slots[slot] = is_changed ? inputs.at(name).clone() : inputs.at(name);
  }

  for (const Node& node : graph_.nodes) {
    frame.run(node);
    for (const Slot slot : node.last_reads) frame.slots[slot] = {};
  }

  TensorMap outputs;
  for (const auto& [name, slot] : graph_.outputs) {
    if (!frame.slots[slot].isTensor()) throw InputError("its output {} is not a tensor", name);
    outputs[name] = frame.slots[slot].toTensor();
  }
  return outputs;
}

}  // namespace lockstep::program
