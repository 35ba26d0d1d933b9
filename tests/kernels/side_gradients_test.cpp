#include "kernels/side_gradients.h"

#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/autograd.h>

#include "device/device.h"
#include "kernels/cpu/choice.h"
#include "kernels/linear.h"
#include "support/same_function.h"

namespace lockstep {
namespace {

/// Multiplies each column by its weight. On a GPU the weight's gradient comes late, so that a missing wait shows.
Tensor scale_slowly(const Tensor& x, const Tensor& weight) {
  const auto gradients = [](const Tensor& dy, const Tensor& input, std::array<bool, 2>) {
    const Tensor square = dy.new_ones({dy.is_cuda() ? 4096 : 1, dy.is_cuda() ? 4096 : 1});
    std::ignore = square.mm(square);
    return std::array{(dy * input).sum(0), Tensor()};
  };
  return with_side_gradients(x * weight.detach(), {x, weight}, at::MemoryFormat::Contiguous, gradients);
}

TEST_F(KernelTest, SideGradientsAreThoseOfAutogradThoughTheyComeLate) {
  const Device started(device.is_cuda() ? "cuda" : "cpu", /*local_rank=*/0);

  // On a GPU the layers' tensors are more than the side stream may hold, so their memory is used again.
  const Tensor x = at::randn({device.is_cuda() ? 1 << 16 : 5, 64}, device).requires_grad_();
  const Tensor weight = (at::rand(64, device) + 0.5).requires_grad_();
  const auto gradients_with = [&](const std::function<Tensor(const Tensor&, const Tensor&)>& scale) {
    Tensor y = x;
    // Autograd must both take the gradient further and add up its parts, and the residual lets it add in place.
    for (int layer = 0; layer < 8; ++layer) y = (y + scale(y, weight.sqrt())).sin();
    return torch::autograd::grad({y.sum()}, {x, weight});
  };

  const std::vector<Tensor> expected = gradients_with([](const Tensor& a, const Tensor& b) { return a * b; });
  const std::vector<Tensor> found = gradients_with(scale_slowly);
  EXPECT_TRUE(found[0].equal(expected[0]));
  EXPECT_LT(relative_error(found[1], expected[1]), 1e-6);
}

TEST_F(KernelTest, ARecordingThatFailsAfterASideGradientLeavesTheDeviceUsable) {
  const Device started(device.is_cuda() ? "cuda" : "cpu", /*local_rank=*/0);
  const Tensor x = at::randn({5, 64}, device).requires_grad_();
  const Tensor weight = at::rand(64, device).requires_grad_();
  const Tensor found = at::zeros(64, device);
  const auto pass = [&](bool fails) {
    const Tensor input = x.sin();
    input.register_hook([fails](const Tensor&) { TORCH_CHECK(!fails, "the pass fails"); });
    found.copy_(torch::autograd::grad({scale_slowly(input, weight).sum()}, {x, weight})[1]);
  };
  pass(/*fails=*/false);
  const Tensor expected = found.clone();

  // A run drops a recorder that has failed, and so must this test: LibTorch cannot use a pool again whose last graph is
  // gone.
  EXPECT_THROW(kernel_recorder()->record([&] { pass(/*fails=*/true); }), c10::Error);
  const std::unique_ptr<Recorder> recorder = kernel_recorder();
  const Recorder::Work replay = recorder->record([&] { pass(/*fails=*/false); });
  found.zero_();
  replay();
  EXPECT_TRUE(found.equal(expected));
}

TEST_F(KernelTest, ALinearLayersInputMayChangeAfterwardsIfItWasCopied) {
  const auto mixer = [](const auto& linear) {
    return [&linear](const std::vector<Tensor>& in) {
      const Tensor x = in[0].sin();
      return x.add_(linear(x.transpose(1, 2), in[1], in[2]).transpose(1, 2));
    };
  };
  const auto ours = [](const Tensor& x, const Tensor& w, const Tensor& b) { return linear_layer(x, w, b); };
  const auto plain = [](const Tensor& x, const Tensor& w, const Tensor& b) { return at::linear(x.contiguous(), w, b); };

  const auto restore = c10::make_scope_exit([] { cpu::use_instruction_set(cpu::instruction_sets().data()); });
  cpu::use_instruction_set(nullptr);
  expect_same_function(mixer(ours), mixer(plain),
                       {at::randn({3, 5, 4}, device), at::randn({5, 5}, device), at::randn(5, device)});
}

}  // namespace
}  // namespace lockstep
