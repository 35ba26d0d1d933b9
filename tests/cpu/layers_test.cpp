#include <ATen/TensorIterator.h>

#include "cpu/oracle.h"
#include "kernels/attention.h"
#include "kernels/bias_act.h"
#include "kernels/blend.h"
#include "kernels/cpu_norm.h"
#include "kernels/fourier.h"
#include "kernels/gelu_grn.h"
#include "kernels/group_norm.h"
#include "kernels/layer_norm.h"
#include "kernels/linear.h"
#include "kernels/max_pool.h"
#include "kernels/pointwise.h"

namespace lockstep {
namespace {

constexpr double kLayerError = 5e-6;

class CpuLayers : public ::testing::Test {
 protected:
  void SetUp() override { at::manual_seed(0); }
};

TEST_F(CpuLayers, LinearMatchesTheOracle) {
  for (const auto& [rows, ins, outs] : std::vector<std::array<int64_t, 3>>{
           {1, 1, 1}, {7, 13, 5}, {50, 700, 83}, {1201, 37, 620}, {9, 300, 1}, {2600, 16, 64}}) {
    for (const bool relu : {false, true}) {
      expect_like_oracle([&](const auto& in) { return linear_layer(in[0], in[1], in[2], {.relu = relu}); },
                         [&](const auto& in) {
                           return relu ? at::linear(in[0], in[1], in[2]).relu() : at::linear(in[0], in[1], in[2]);
                         },
                         {at::randn({rows, ins}), at::randn({outs, ins}), at::randn(outs)}, kLayerError);
    }
  }
}

TEST_F(CpuLayers, LinearTakesSlicesAndTransposes) {
  const auto with = [](const auto& product) {
    return [=](const std::vector<Tensor>& in) {
      return product(in[0].slice(2, 3, 22), in[1].slice(1, 10, 29)) + product(in[2].transpose(1, 2), in[3].t());
    };
  };
  expect_like_oracle(with([](const Tensor& x, const Tensor& weight) { return linear_layer(x, weight, {}); }),
                     with([](const Tensor& x, const Tensor& weight) { return at::linear(x, weight); }),
                     {at::randn({3, 11, 30}), at::randn({21, 40}), at::randn({3, 6, 11}), at::randn({6, 21})},
                     kLayerError);
}

TEST_F(CpuLayers, LinearAddsATerm) {
  expect_like_oracle([](const auto& in) { return linear_layer(in[0], in[1], {}, {.added = in[2]}); },
                     [](const auto& in) { return at::linear(in[0], in[1]) + in[2]; },
                     {at::randn({2, 19, 401}), at::randn({35, 401}), at::randn({2, 19, 35})}, kLayerError);
}

TEST_F(CpuLayers, LinearReadsNoPadding) {
  const auto padded = [](const Tensor& x, double fill) { return at::constant_pad_nd(x, {0, 0, 0, 6}, fill); };
  expect_like_oracle(
      [&](const auto& in) {
        return linear_layer(padded(in[0], NAN), in[1], in[2], {.used_rows = at::full({}, 34, at::kInt)});
      },
      [&](const auto& in) { return padded(at::linear(in[0], in[1], in[2]), 0); },
      {at::randn({34, 20}), at::randn({9, 20}), at::randn(9)}, kLayerError);
}

/// The inputs are x, the weight, the bias and perhaps a residual.
void expect_right_batch_norm(const std::vector<Tensor>& inputs, Activation activation, bool training,
                             double tolerance) {
  const Tensor mean = at::randn(inputs[1].sizes()), variance = at::rand(inputs[1].sizes()) + 0.5;
  std::map<bool, BatchNormState> states;
  const auto norm = [&](bool ours) {
    return [&, ours](const std::vector<Tensor>& in) {
      const BatchNormState& state =
          states[ours] = {in[1], in[2], mean.type_as(in[1]).clone(), variance.type_as(in[1]).clone(), 0.25, 1e-3};
      const Tensor residual = in.size() > 3 ? in[3] : Tensor();
      return ours ? cpu_norm_act(in[0].clone(), residual, in[0].numel() / in[0].size(1), state, activation, training)
                  : plain_norm_act(in[0], residual, state, activation, training);
    };
  };
  expect_like_oracle(norm(true), norm(false), inputs, tolerance);
  EXPECT_LT(relative_error(states[true].running_mean, states[false].running_mean), rounding_of(at::kFloat));
  EXPECT_LT(relative_error(states[true].running_variance, states[false].running_variance), rounding_of(at::kFloat));
}

TEST_F(CpuLayers, BatchNormMatchesTheOracle) {
  for (const std::vector<int64_t>& shape :
       {std::vector<int64_t>{9, 7, 33, 31}, {5, 130, 7, 9}, {2, 130, 7, 9}, {4, 8, 5, 3}, {3, 3, 1, 2}, {77, 300}}) {
    for (const Activation activation : {Activation::kNone, Activation::kRelu, Activation::kSilu}) {
      std::vector inputs{at::randn(shape) + 0.5, at::rand(shape[1]) + 0.5, at::randn(shape[1])};
      expect_right_batch_norm(inputs, activation, /*training=*/true, 2e-6);
      expect_right_batch_norm(inputs, activation, /*training=*/false, 2e-6);

      // After a residual it is ATen that applies SiLU. It cuts a large tensor among its threads, which changes bits.
      if (activation == Activation::kSilu && inputs[0].numel() > at::internal::GRAIN_SIZE) continue;
      inputs.push_back(at::randn(shape));
      expect_right_batch_norm(inputs, activation, /*training=*/true, 2e-6);
    }
  }
}

TEST_F(CpuLayers, BatchNormTakesBFloat16) {
  const auto map = [] { return at::randn({5, 37, 7, 9}).to(at::kBFloat16); };
  expect_right_batch_norm({map(), at::rand(37) + 0.5, at::randn(37), map()}, Activation::kRelu, /*training=*/true,
                          rounding_of(at::kBFloat16));
}

TEST_F(CpuLayers, BatchNormKeepsTheVarianceUnderALargeMean) {
  // In floats, E[x^2] - E[x]^2 would be off by about 6 here, where the variance is 1.
  const Tensor x = at::randn({16, 8, 16, 16}) + 1e4, ones = at::ones(8);
  on_every_instruction_set([&] {
    const BatchNormState norm{ones, ones, ones.clone(), ones.clone(), /*momentum=*/1};
    norm_act(x, {}, norm, Activation::kNone, /*training=*/true);
    EXPECT_LT(relative_error(norm.running_variance, x.to(at::kDouble).var(at::IntArrayRef{0, 2, 3})), 2e-6);
  });
}

TEST_F(CpuLayers, BatchNormRefusesToOverwriteAnInputThatIsStillNeeded) {
  const Tensor leaf = at::randn({6, 4}).requires_grad_(), ones = at::ones(4);
  on_every_instruction_set([&] {
    const Tensor y = norm_act(leaf.exp(), {}, {ones, ones, ones.clone(), ones.clone()}, Activation::kRelu, true);
    EXPECT_THROW(y.sum().backward(), c10::Error);  // The slope of exp is its result.
  });
}

TEST_F(CpuLayers, BatchNormLeavesAGradientThatAnotherBranchShares) {
  // The sum hands one tensor to both of its terms, and the product makes a new one that the last norm may overwrite.
  const auto branches = [](const std::vector<Tensor>& in) {
    const auto norm = [&](const Tensor& x) {
      return norm_act(x.clone(), {}, {in[2], in[2], at::zeros_like(in[2]), at::ones_like(in[2])}, Activation::kSilu,
                      true);
    };
    return norm(norm(in[0]) + norm(in[1])) * 2;
  };
  expect_like_oracle(branches, branches, {at::randn({50, 9}), at::randn({50, 9}), at::rand(9) + 0.5}, kLayerError);
}

TEST_F(CpuLayers, ActivationsHoldOverTheirWholeRange) {
  const Tensor x = at::cat({at::linspace(-12, 12, 4001), at::tensor({-1e4F, -90.0F, 90.0F, 1e4F})}).view({1, 1, -1, 1}),
               zero = at::zeros(1), one = at::ones(1);
  const auto worst = [&](const Tensor& actual, const Tensor& expected) {
    return ((actual - expected).abs() / x.abs().clamp_min(1)).max().item<double>();
  };
  on_every_instruction_set([&] {
    EXPECT_LT(worst(gelu_grn(x, zero, zero, Backend::kLoop), at::gelu(x.to(at::kDouble))), 4e-7);
    EXPECT_LT(
        worst(norm_act(x, {}, {one, zero, zero, one, 0, 0}, Activation::kSilu, false), at::silu(x.to(at::kDouble))),
        4e-7);
    const Tensor nan = at::full({1, 1, 1, 1}, NAN);
    EXPECT_TRUE(norm_act(nan, {}, {one, zero, zero, one}, Activation::kSilu, false).isnan().item<bool>());
  });
}

TEST_F(CpuLayers, LayerNormMatchesTheOracle) {
  for (const std::vector<int64_t>& shape : {std::vector<int64_t>{3, 5}, {2, 301, 96}, {40, 259}}) {
    const auto norm = [](Backend form) {
      return [form](const std::vector<Tensor>& in) {
        return LayerNorm{in[1], in[2], 1e-5}.apply(in[0], in.size() > 3 ? in[3] : Tensor(), in[0].scalar_type(), form);
      };
    };
    std::vector inputs{at::randn(shape) + 3, at::randn(shape.back()), at::randn(shape.back())};
    expect_like_oracle(norm(Backend::kLoop), norm(Backend::kTwin), inputs, kLayerError);
    inputs.push_back(at::randn(shape));
    expect_like_oracle(norm(Backend::kLoop), norm(Backend::kTwin), inputs, kLayerError);
  }
}

TEST_F(CpuLayers, ColumnPassesMatchTheOracle) {
  const auto grn = [](Backend form) {
    return [form](const std::vector<Tensor>& in) { return gelu_grn(in[0], in[1], in[2], form); };
  };
  const auto group_norm = [](Backend form) {
    return [form](const std::vector<Tensor>& in) { return group_norm_act(in[0], {3, in[1], in[2], 1e-3, true}, form); };
  };
  expect_like_oracle(grn(Backend::kLoop), grn(Backend::kTwin),
                     {at::randn({2, 17, 23, 267}), at::randn(267), at::randn(267)}, kLayerError);
  expect_like_oracle(group_norm(Backend::kLoop), group_norm(Backend::kTwin),
                     {at::randn({2, 267, 17, 23}), at::randn(267), at::randn(267)}, kLayerError);
}

TEST_F(CpuLayers, BlendMatchesTheOracle) {
  expect_like_oracle([](const auto& in) { return blend(in[0], in[1], in[2]); },
                     [](const auto& in) { return (1 + in[1]) * in[0] + in[2]; },
                     {at::randn({333, 75}) + 1, at::randn(1), at::randn({333, 75})}, kLayerError);
}

TEST_F(CpuLayers, FourierTransformsMatchTheOracle) {
  for (const std::vector<int64_t>& shape :
       {std::vector<int64_t>{2, 8, 6, 24}, {1, 5, 7, 3}, {3, 1, 1, 1}, {1, 33, 2, 300}}) {
    const int64_t width = shape[2];
    expect_like_oracle([](const auto& in) { return at::view_as_real(spectrum_of(in[0])); },
                       [](const auto& in) { return at::view_as_real(at::fft_rfft2(in[0], {}, {1, 2}, "ortho")); },
                       {at::randn(shape)}, kLayerError);
    expect_like_oracle([=](const auto& in) { return maps_of_spectrum(at::view_as_complex(in[0]), width); },
                       [&](const auto& in) {
                         return at::fft_irfft2(at::view_as_complex(in[0]), at::IntArrayRef{shape[1], width}, {1, 2},
                                               "ortho");
                       },
                       {at::randn({shape[0], shape[1], width / 2 + 1, shape[3], 2})}, kLayerError);
  }
}

TEST_F(CpuLayers, MaxPoolMatchesTheOracleInTiesToo) {
  for (const std::vector<int64_t>& shape : {std::vector<int64_t>{3, 19, 33, 30}, {2, 64, 4, 5}, {1, 1, 1, 1}}) {
    expect_like_oracle([](const auto& in) { return halving_max_pool(in[0]); },
                       [](const auto& in) { return at::max_pool2d(in[0], 3, 2, 1); }, {at::randn(shape).round()}, 2e-7);
  }
  on_every_instruction_set([] {
    const Tensor x = at::randn({1, 1, 3, 3});
    x[0][0][1][1].fill_(NAN);
    EXPECT_TRUE(halving_max_pool(x).isnan().all().item<bool>());
  });
}

TEST_F(CpuLayers, AttentionMatchesTheOracle) {
  for (const auto& [queries, keys, heads, width] :
       std::vector<std::array<int64_t, 4>>{{1, 2, 1, 3}, {25, 100, 8, 256}, {101, 37, 3, 15}}) {
    const Tensor seen = at::arange(keys) < at::tensor({keys, keys / 2 + 1}).view({2, 1, 1, 1});
    for (const AttentionOptions& options : {AttentionOptions{heads}, AttentionOptions{heads, seen, 0.25}}) {
      expect_like_oracle([&](const auto& in) { return attention(in[0], in[1].chunk(2, 2)[1], in[2], options); },
                         [&](const auto& in) { return plain_attention(in[0], in[1].chunk(2, 2)[1], in[2], options); },
                         {at::randn({2, queries, width}), at::randn({2, keys, 2 * width}), at::randn({2, keys, width})},
                         kLayerError);
    }
  }
}

/// The factors of the next hashed dropout that is drawn.
Tensor hashed_factors(at::IntArrayRef shape, double share) {
  return pointwise(at::ones(shape), cpu::Curve::kIdentity, share);
}

TEST_F(CpuLayers, CausalAttentionWithHashedDropoutMatchesTheOracle) {
  for (const auto& [queries, keys, heads, width] :
       std::vector<std::array<int64_t, 4>>{{1, 1, 1, 3}, {130, 130, 2, 16}, {7, 40, 3, 15}, {61, 9, 1, 4}}) {
    const AttentionOptions options{.heads = heads, .dropout = 0.25, .causal = true, .hashes_dropout = true};
    const auto oracle = [&](const std::vector<Tensor>& in) {
      const auto by_head = [&](const Tensor& x) { return x.unflatten(2, {options.heads, -1}).transpose(1, 2); };
      const Tensor scores = by_head(in[0]).matmul(by_head(in[1]).mT()) / std::sqrt(in[0].size(2) / options.heads);
      const Tensor weights = (scores + at::full_like(scores, -INFINITY).triu(1)).softmax(3);
      return (weights * hashed_factors(weights.sizes(), options.dropout))
          .matmul(by_head(in[2]))
          .transpose(1, 2)
          .flatten(2);
    };
    expect_like_oracle([&](const auto& in) { return attention(in[0], in[1], in[2], options); }, oracle,
                       {at::randn({2, queries, width}), at::randn({2, keys, width}), at::randn({2, keys, width})},
                       kLayerError);
  }
}

TEST_F(CpuLayers, PointwiseMatchesTheOracle) {
  for (const auto& [curve, formula] :
       {std::pair(cpu::Curve::kGelu, "none"), {cpu::Curve::kTanhGelu, "tanh"}, {cpu::Curve::kIdentity, ""}}) {
    const auto oracle = [&, name = std::string(formula)](const std::vector<Tensor>& in) {
      return (name.empty() ? in[0] : at::gelu(in[0], name)) * hashed_factors(in[0].sizes(), 0.3) + in[1].t();
    };
    expect_like_oracle([&, chosen = curve](const auto& in) { return pointwise(in[0], chosen, 0.3, in[1].t()); }, oracle,
                       {3 * at::randn({37, 501}), at::randn({501, 37})}, kLayerError);
  }
}

TEST_F(CpuLayers, HashedDropoutIsUnbiasedAndUncorrelated) {
  constexpr int64_t kSide = 1024;
  constexpr double kFiveDeviations = 5.0 / kSide;
  at::manual_seed(0);
  const auto standardised = [] { return (hashed_factors({kSide * kSide}, 0.2).to(at::kDouble) - 1) / 0.5; };
  const Tensor first = standardised(), second = standardised();

  EXPECT_NEAR(first.mean().item<double>(), 0, kFiveDeviations);
  EXPECT_NEAR(first.square().mean().item<double>(), 1, 2 * kFiveDeviations);
  EXPECT_NEAR((first * second).mean().item<double>(), 0, kFiveDeviations);
  for (const int64_t lag : {1, 2, 16, 128, 1024, 65536})
    EXPECT_NEAR((first * first.roll(lag)).mean().item<double>(), 0, kFiveDeviations) << lag;
}

}  // namespace
}  // namespace lockstep
