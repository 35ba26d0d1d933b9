#include "kernels/side_gradients.h"

#include <torch/csrc/autograd/autograd.h>

#include "device/device.h"
#include "support/devices.h"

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

}  // namespace
}  // namespace lockstep
