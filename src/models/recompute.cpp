#include "models/recompute.h"

#include <ATen/ThreadLocalState.h>
#include <ATen/autocast_mode.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/functions/utils.h>

#include <concepts>
#include <deque>

#include "kernels/shared_norm.h"

namespace lockstep {
namespace {

/// The random draws of a layer's first run, which its second run takes again. torch.utils.checkpoint rewinds the
/// generator instead, but a CUDA graph cannot record that.
struct Tape {
  std::deque<Tensor> draws;
  bool replaying = false;
};

thread_local Tape* active_tape = nullptr;

Tensor run_with(Tape& tape, const Layer& layer, const Tensor& x) {
  Tape* const outer_tape = active_tape;
  active_tape = &tape;
  const auto restore = c10::make_scope_exit([outer_tape] { active_tape = outer_tape; });
  return layer(x);
}

/// The autograd node of a checkpointed layer. It runs the layer again with gradients, and differentiates that.
struct RecomputeBackward : torch::autograd::Node {
  Layer layer;
  std::vector<Tensor> inputs;  ///< The layer's input, and then its parameters.
  Tape tape;

  // The second run needs the first one's autocast, gradient mode and sharing of batch norms.
  at::ThreadLocalState state;
  NormSharing::Sum sum = NormSharing::current();

  Tensor run_again() {
    const at::ThreadLocalStateGuard as_in_the_first_run(state);
    const NormSharing sharing(sum);
    tape.replaying = true;
    Tensor y = run_with(tape, layer, inputs[0]);
    at::autocast::clear_cache();
    return y;
  }

 protected:
  torch::autograd::variable_list apply(torch::autograd::variable_list&& gradients) override {
    inputs[0] = inputs[0].detach().requires_grad_(inputs[0].requires_grad());
    const Tensor y = run_again();

    std::vector<Tensor> wanted;
    std::ranges::copy_if(inputs, std::back_inserter(wanted), [](const Tensor& input) { return input.requires_grad(); });
    const auto found = torch::autograd::grad({y}, wanted, gradients, /*retain_graph=*/{}, /*create_graph=*/false,
                                             /*allow_unused=*/true);

    // An input that needs no gradient gets an undefined tensor.
    torch::autograd::variable_list result(inputs.size());
    size_t next = 0;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].requires_grad()) result[i] = found[next++];
    }
    inputs.clear();
    return result;
  }
};

/// Autograd holds its nodes by std::shared_ptr in torch 2.11, and by c10::intrusive_ptr in newer releases.
template <class Node>
auto make_autograd_node() {
  if constexpr (std::derived_from<Node, c10::intrusive_ptr_target>) {
    return c10::make_intrusive<Node>();
  } else {
    return std::make_shared<Node>();
  }
}

}  // namespace

Tensor recomputed(const Layer& layer, const Tensor& x, const std::vector<Tensor>& parameters) {
  std::vector inputs{x};
  inputs.insert(inputs.end(), parameters.begin(), parameters.end());
  if (parameters.empty() || !torch::autograd::compute_requires_grad(inputs)) return layer(x);

  const auto node = make_autograd_node<RecomputeBackward>();
  node->set_next_edges(torch::autograd::collect_next_edges(inputs));
  node->layer = layer;
  node->inputs = std::move(inputs);

  Tensor y;
  {
    const at::NoGradGuard no_grad;
    y = run_with(node->tape, layer, x).detach();
    at::autocast::clear_cache();  // Its casts have no autograd history, so the second run must not find them.
  }
  torch::autograd::set_history(y, node);
  return y;
}

bool is_recomputing() { return active_tape != nullptr && active_tape->replaying; }

Tensor drawn_once(const std::function<Tensor()>& draw) {
  if (active_tape == nullptr) return draw();
  if (!active_tape->replaying) return active_tape->draws.emplace_back(draw());

  Tensor first = std::move(active_tape->draws.front());
  active_tape->draws.pop_front();
  return first;
}

}  // namespace lockstep
