#include "kernels/layer_norm.h"

#include "support/same_function.h"

namespace lockstep {
namespace {

TEST_F(KernelTest, LayerNormMatchesItsTwin) {
  const std::vector<std::vector<int64_t>> shapes{{3, 25, 96}, {37, 35}, {1, 1024}, {2, 3, 5, 7}, {70, 516}, {9000, 8}};
  // Of x, of what is added to it, and of the result.
  const std::vector<std::array<at::ScalarType, 3>> mixes{{at::kFloat, at::kFloat, at::kFloat},
                                                         {at::kFloat, at::kBFloat16, at::kFloat},
                                                         {at::kHalf, at::kHalf, at::kFloat},
                                                         {at::kBFloat16, at::kFloat, at::kBFloat16},
                                                         {at::kHalf, at::kHalf, at::kHalf}};
  for (const auto& shape : shapes) {
    for (const auto& types : mixes) {
      const auto norm = [](at::ScalarType type, Backend form) {
        return [=](const std::vector<Tensor>& in) {
          return LayerNorm{in[1], in[2], 1e-3}.apply(in[0], in.size() > 3 ? in[3] : Tensor(), type, form);
        };
      };
      std::vector inputs{(at::randn(shape) + 2).to(device, types[0]), at::randn(shape.back(), device),
                         at::randn(shape.back(), device)};
      expect_same_function(norm(types[2], Backend::kKernel), norm(at::kDouble, Backend::kTwin), inputs);
      const Tensor other = at::randn(shape).to(device, types[1]);
      inputs.push_back(other.transpose(0, 1).contiguous().transpose(0, 1));
      expect_same_function(norm(types[2], Backend::kKernel), norm(at::kDouble, Backend::kTwin), inputs);
    }
  }
}

}  // namespace
}  // namespace lockstep
