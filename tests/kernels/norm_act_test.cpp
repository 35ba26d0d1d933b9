#include "kernels/norm_act.h"

#include "cpu/oracle.h"

namespace lockstep {
namespace {

struct NormCase {
  std::vector<int64_t> shape;
  at::ScalarType type;
  bool residual;
  Activation activation;
  double mean = 0.5;
};

/// Outputs, gradients and running statistics: of the kernels or the loop on `device`, or of the twin in float64 on the
/// same values.
TensorMap run_norm(const NormCase& test, std::optional<at::Device> device, bool loop = false) {
  at::manual_seed(2);
  const int64_t channels = test.shape[1];
  const auto place = [&](const Tensor& values, at::ScalarType type) {
    return (device ? values.to(*device, type) : values.to(type).to(at::kDouble)).detach();
  };
  const auto draw = [&](double mean) { return place(at::randn(test.shape) + mean, test.type); };
  // Around 0, dy could sum to almost nothing, and a relative error of that sum would say nothing.
  const Tensor x = draw(test.mean).requires_grad_(), dy = draw(0.5),
               residual = test.residual ? draw(0).requires_grad_() : Tensor();
  const BatchNormState norm{place(at::rand(channels) + 0.5, at::kFloat).requires_grad_(),
                            place(at::randn(channels), at::kFloat).requires_grad_(),
                            place(at::randn(channels), at::kFloat),
                            place(at::rand(channels), at::kFloat),
                            0.25,
                            1e-3};
  Tensor y;
  if (loop) {
    y = norm_act(x.contiguous(at::MemoryFormat::ChannelsLast), residual, norm, test.activation, true);
  } else {
    y = device ? fused_norm_act(x, residual, norm, test.activation)
               : plain_norm_act(x, residual, norm, test.activation, true);
  }
  y.backward(dy);
  TensorMap results{{"y", y},
                    {"dx", x.grad()},
                    {"dweight", norm.weight.grad()},
                    {"dbias", norm.bias.grad()},
                    {"running_mean", norm.running_mean},
                    {"running_variance", norm.running_variance}};
  if (test.residual) results["dresidual"] = residual.grad();
  return results;
}

TEST_F(KernelTest, NormActMatchesItsTwin) {
  const std::vector<std::vector<int64_t>> shapes{{8, 64, 9, 9},  {3, 24, 7, 5},  {2, 7, 11, 13},
                                                 {5, 1, 20, 20}, {4, 264, 3, 1}, {3, 35, 1, 2}};
  for (const auto type : {at::kFloat, at::kHalf, at::kBFloat16}) {
    for (size_t i = 0; i < shapes.size(); ++i) {
      for (const NormCase& test :
           {NormCase{shapes[i], type, i % 2 == 0, i % 3 == 2 ? Activation::kNone : Activation::kRelu},
            NormCase{shapes[i], type, i == 1 && type == at::kFloat, Activation::kSilu}}) {
        const TensorMap expected = run_norm(test, std::nullopt);
        for (const auto& [name, actual] : run_norm(test, device)) {
          EXPECT_LT(relative_error(actual, expected.at(name)), rounding_of(actual.scalar_type()))
              << name << " of " << at::IntArrayRef(test.shape) << ' ' << type;
        }
      }
    }
  }
}

TEST(NormAct, LoopMatchesItsTwin) {
  for (const NormCase& test : {NormCase{{9, 7, 33, 31}, at::kFloat, true, Activation::kRelu},
                               NormCase{{5, 130, 7, 9}, at::kFloat, false, Activation::kRelu},
                               NormCase{{4, 6, 5, 3}, at::kFloat, false, Activation::kSilu},
                               NormCase{{3, 1, 1, 2}, at::kFloat, true, Activation::kNone}}) {
    const TensorMap expected = run_norm(test, std::nullopt);
    on_every_instruction_set([&] {
      for (const auto& [name, actual] : run_norm(test, at::kCPU, /*loop=*/true))
        EXPECT_LT(relative_error(actual, expected.at(name)), 2e-6) << name << " of " << at::IntArrayRef(test.shape);
    });
  }
}

TEST_F(KernelTest, NormActCoversMoreRowsThanItsLargestGrid) {
  const NormCase test{{70, 128, 16, 16}, at::kFloat, false, Activation::kNone};
  const TensorMap expected = run_norm(test, std::nullopt);
  for (const auto& [name, actual] : run_norm(test, device))
    EXPECT_LT(relative_error(actual, expected.at(name)), 2e-6) << name;
}

TEST_F(KernelTest, NormActKeepsTheVarianceUnderALargeMean) {
  // In floats, E[x^2] - E[x]^2 would be off by about 6 here, where the variance is 1.
  const NormCase test{{16, 8, 16, 16}, at::kFloat, false, Activation::kNone, 1e4};
  EXPECT_LT(relative_error(run_norm(test, device).at("running_variance"),
                           run_norm(test, std::nullopt).at("running_variance")),
            1e-4);
}

TEST_F(KernelTest, NormActLetsNanThroughTheRelu) {
  const Tensor x = at::randn({4, 8, 2, 2}, device), ones = at::ones(8, device);
  x[0][3][0][0].fill_(NAN);
  const Tensor y = fused_norm_act(x, {}, {ones, ones, ones.clone(), ones.clone()}, Activation::kRelu);
  EXPECT_TRUE(y.select(1, 3).isnan().all().item<bool>());
  EXPECT_EQ(y.isnan().sum().item<int64_t>(), 16);
}

}  // namespace
}  // namespace lockstep
