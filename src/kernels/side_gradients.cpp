#include "kernels/side_gradients.h"

#include <ATen/DeviceAccelerator.h>
#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>
#include <torch/csrc/autograd/custom_function.h>

#include <atomic>
#include <deque>

#include "kernels/backend.h"
#include "kernels/saved_value.h"

namespace lockstep {
namespace {

std::atomic<bool> side_gradients_allowed = true;

/// One layer's work on the side stream. It holds what that work reads, so that the main stream cannot use the memory
/// again too early. `Tensor::record_stream` would do that too, but under capture it holds all until the graph ends.
struct SideJob {
  c10::Event done{at::kCUDA};
  std::vector<Tensor> reads;
};

/// The jobs that the main stream has not waited for, oldest first. The autograd graph owns them, so a pass that fails
/// leaves none behind.
class SideQueue {
 public:
  /// A device's backward passes all run on one thread.
  static SideQueue& of_this_thread() {
    thread_local SideQueue queue;
    return queue;
  }

  void add(const std::shared_ptr<SideJob>& job) { jobs_.push_back(job); }

  /// Makes `main` wait for the oldest jobs, until the rest hold less than this many bytes.
  void wait_until_below(size_t bytes, const c10::Stream& main) {
    std::vector<std::shared_ptr<SideJob>> awaited;
    for (; !jobs_.empty() && held_bytes() >= bytes; jobs_.pop_front()) {
      if (const std::shared_ptr<SideJob> job = jobs_.front().lock()) awaited.push_back(job);
    }

    if (!awaited.empty()) awaited.back()->done.block(main);
    for (const std::shared_ptr<SideJob>& job : awaited) job->reads.clear();
  }

 private:
  [[nodiscard]] size_t held_bytes() const {
    size_t sum = 0;
    for (const std::weak_ptr<SideJob>& entry : jobs_) {
      const std::shared_ptr<SideJob> job = entry.lock();
      if (!job) continue;
      for (const Tensor& read : job->reads) sum += read.nbytes();
    }
    return sum;
  }

  std::deque<std::weak_ptr<SideJob>> jobs_;
};

c10::Stream current_stream_of(const Tensor& x) { return at::accelerator::getCurrentStream(x.device().index()); }

/// Stands between a parameter and the node that computes its gradient on the side. Whatever else autograd does with
/// that gradient, such as a cast or a sum, comes after this node's wait.
struct AwaitSide : torch::autograd::Function<AwaitSide> {
  static Tensor forward(torch::autograd::AutogradContext*, const Tensor& parameter) { return parameter.detach(); }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext*,
                                                 const torch::autograd::variable_list& gradients) {
    SideQueue::of_this_thread().wait_until_below(0, current_stream_of(gradients[0]));
    return gradients;
  }
};

struct SidePlan {
  ParameterGradients gradients;
  at::MemoryFormat format;
  std::array<bool, 2> trained;  ///< The weight, and the bias.
  std::optional<c10::Stream> side;
  std::shared_ptr<SideJob> job = side ? std::make_shared<SideJob>() : nullptr;
};

std::array<Tensor, 2> run_on_the_side(const c10::Stream& side, const std::shared_ptr<SideJob>& job,
                                      std::vector<Tensor> reads, const std::function<std::array<Tensor, 2>()>& work) {
  // With this much in flight the side stream has enough to do, and the peak of memory hardly rises.
  constexpr size_t kMostHeld = 64 << 20;

  const c10::Stream main = current_stream_of(reads[0]);
  SideQueue& queue = SideQueue::of_this_thread();
  queue.wait_until_below(kMostHeld, main);

  c10::Event ready(at::kCUDA);
  ready.record(main);
  ready.block(side);

  const c10::StreamGuard on_the_side(side);
  job->reads = std::move(reads);
  const std::array<Tensor, 2> gradients = work();
  job->done.record(side);
  queue.add(job);
  return gradients;
}

struct SideGradients : torch::autograd::Function<SideGradients> {
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& y,
                        const std::optional<Tensor>& /*weight*/, const std::optional<Tensor>& /*bias*/, const Tensor& x,
                        const SidePlan& plan) {
    context->save_for_backward({x});
    save_value(context, plan);
    return y.detach();
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& gradients) {
    const auto& plan = saved_value<SidePlan>(context);
    const Tensor x = context->get_saved_variables()[0];
    const Tensor dy = packed(gradients[0], plan.format);

    // A pass may ask for no parameter's gradient, as Grad-CAM's does. Autograd does not count absent inputs.
    const std::array wanted{plan.trained[0] && context->needs_input_grad(1),
                            plan.trained[1] && context->needs_input_grad(plan.trained[0] ? 2 : 1)};
    if (wanted == std::array{false, false}) return {dy, {}, {}, {}, {}};

    const auto work = [&] { return plan.gradients(dy, x, wanted); };
    const auto [dweight, dbias] = plan.side ? run_on_the_side(*plan.side, plan.job, {dy, x}, work) : work();
    return {dy, wanted[0] ? dweight : Tensor(), wanted[1] ? dbias : Tensor(), {}, {}};
  }
};

}  // namespace

Tensor with_side_gradients(const Tensor& y, const LayerInputs& layer, at::MemoryFormat format,
                           const ParameterGradients& gradients) {
  const auto is_trained = [](const Tensor& parameter) { return parameter.defined() && parameter.requires_grad(); };
  const SidePlan plan{.gradients = gradients,
                      .format = format,
                      .trained = {is_trained(layer.weight), is_trained(layer.bias)},
                      .side = side_gradients_allowed ? cuda::side_stream(y.device()) : std::nullopt};
  if (!at::GradMode::is_enabled() || plan.trained == std::array{false, false}) return y;

  // Of the nodes that are ready, autograd runs the one with the highest number first. So these run last.
  const auto awaited = [&](const Tensor& parameter) {
    if (!is_trained(parameter)) return Tensor();
    if (!plan.side) return parameter;
    Tensor alias = AwaitSide::apply(parameter);
    alias.grad_fn()->set_sequence_nr(0);
    return alias;
  };
  return SideGradients::apply(y, if_defined(awaited(layer.weight)), if_defined(awaited(layer.bias)), layer.x.detach(),
                              plan);
}

void allow_side_gradients(bool allowed) { side_gradients_allowed = allowed; }

}  // namespace lockstep
