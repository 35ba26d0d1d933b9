#include "kernels/box_overlap.h"
#include "kernels/pixel_losses.h"
#include "support/same_function.h"

namespace lockstep {
namespace {

TEST_F(KernelTest, PixelLossesMatchTheirTwin) {
  const Tensor labels = at::randint(7, {3, 11, 13}, at::kLong), weights = at::rand(7);
  const Tensor outputs = 3 * at::randn({3, 11, 13, 12});
  outputs[0][0].select(1, 4).fill_(200);  // Here p is 1 in either precision.
  for (const ClassLoss& loss : {ClassLoss::cross_entropy(weights, 0.1), ClassLoss::focal(2), ClassLoss::focal(0.5)}) {
    const auto sums = [&](Backend form) {
      return [&, form](const std::vector<Tensor>& in) {
        ClassLoss there = loss;
        if (there.weights.defined()) there.weights = weights.to(in[0]);
        return pixel_classification(in[0].narrow(1, 2, 7), labels.to(in[0].device()), there, form);
      };
    };
    const Tensor logits = outputs.to(device).permute({0, 3, 1, 2});
    expect_same_function(sums(Backend::kKernel), sums(Backend::kTwin), {logits});
    expect_same_function(sums(Backend::kKernel), sums(Backend::kTwin), {logits.contiguous()});
  }
}

TEST_F(KernelTest, BoxOverlapsMatchTheirTwin) {
  // On a grid of eighths, boxes often touch or share an edge, where the slope is a matter of convention.
  const auto on_a_grid = [](at::IntArrayRef shape) { return at::randint(1, 8, shape, at::kFloat) / 8; };
  for (const auto& [guesses, targets] : {std::pair(at::rand({3, 1, 25, 4}) + 0.05, at::rand({3, 7, 1, 4})),
                                         std::pair(on_a_grid({501, 4}), on_a_grid({501, 4}))}) {
    const auto overlaps = [wanted = targets](Backend form) {
      return [=](const std::vector<Tensor>& in) { return generalised_iou(in[0], wanted.to(in[0]), form); };
    };
    expect_same_function(overlaps(Backend::kKernel), overlaps(Backend::kTwin), {guesses.to(device)});
  }
}

TEST_F(KernelTest, LossesLetNanThrough) {
  const Tensor logits = at::zeros({1, 3, 1, 1}, device), boxes = at::ones({1, 4}, device);
  logits[0][1].fill_(NAN);
  const Tensor labels = logits.new_zeros({1, 1, 1}, at::kLong);
  EXPECT_TRUE(pixel_classification(logits, labels, ClassLoss::focal(2), Backend::kKernel).isnan().item<bool>());
  EXPECT_TRUE(generalised_iou(boxes * NAN, boxes, Backend::kKernel).isnan().item<bool>());
}

}  // namespace
}  // namespace lockstep
