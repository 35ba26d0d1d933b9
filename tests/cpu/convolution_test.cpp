#include "kernels/convolution.h"

#include <fmt/ranges.h>

#include "core/random.h"
#include "cpu/oracle.h"
#include "job/precision.h"

namespace lockstep {
namespace {

constexpr double kWinogradError = 5e-5, kSumError = 5e-6;

struct ConvCase {
  std::vector<int64_t> input;  ///< N, C, H, W.
  int64_t outs, kernel;
  ConvOptions options;
  bool finished = false;  ///< With a bias, a second map and the ReLU.
};

Tensor conv_oracle(const std::vector<Tensor>& in, const ConvOptions& options) {
  const Tensor x = options.upsampled ? in[0].repeat_interleave(2, 2).repeat_interleave(2, 3) : in[0];
  const Tensor y = at::conv2d(x.contiguous(), in[1].contiguous(), in.size() > 2 ? in[2] : Tensor(), options.stride,
                              options.padding, options.dilation, options.groups);
  return in.size() > 3 ? (y + in[3]).relu() : y;
}

void expect_right_convolution(ConvMethod method, const ConvCase& test) {
  const ConvOptions& options = test.options;
  SCOPED_TRACE(fmt::format("{} to {}, kernel {}, stride {}, dilation {}, upsampled {}", test.input, test.outs,
                           test.kernel, options.stride, options.dilation, options.upsampled));
  at::manual_seed(0);
  std::vector inputs{at::randn(test.input).relu(),
                     at::randn({test.outs, test.input[1] / options.groups, test.kernel, test.kernel})};
  if (test.finished) {
    inputs.push_back(at::randn(test.outs));
    inputs.push_back(at::randn_like(conv_oracle(inputs, options)));
  }
  expect_like_oracle(
      [&](const auto& in) {
        return cpu_convolve(method, in[0], in[1], options,
                            test.finished ? ConvFinish{in[2], in[3], true} : ConvFinish{});
      },
      [&](const auto& in) { return conv_oracle(in, options); }, inputs,
      method == ConvMethod::kWinograd ? kWinogradError : kSumError);
}

TEST(CpuConvolution, WinogradMatchesTheOracle) {
  const std::vector<ConvOptions> kinds{
      {.padding = 1}, {.stride = 2, .padding = 1}, {.padding = 1, .upsampled = true}, {.padding = 2, .dilation = 2}};
  for (const ConvOptions& options : kinds) {
    for (const ConvCase& test : {ConvCase{{1, 1, 1, 1}, 1, 3, options}, ConvCase{{3, 7, 5, 14}, 19, 3, options, true},
                                 ConvCase{{5, 16, 27, 23}, 8, 3, options},   // Many tiles.
                                 ConvCase{{2, 67, 13, 11}, 70, 3, options},  // Several blocks of channels.
                                 ConvCase{{1, 130, 4, 3}, 99, 3, options, true}})
      expect_right_convolution(ConvMethod::kWinograd, test);
  }
}

TEST(CpuConvolution, WinogradKeepsItsDigitsInAWideLayerOfManyTiles) {
  expect_right_convolution(ConvMethod::kWinograd, {{40, 512, 5, 5}, 72, 3, {.padding = 1}});
}

TEST(CpuConvolution, WinogradTakesMapsInBFloat16) {
  at::manual_seed(0);
  for (const ConvOptions& options :
       {ConvOptions{.padding = 1}, {.stride = 2, .padding = 1}, {.padding = 1, .upsampled = true}}) {
    std::vector inputs{at::randn({2, 21, 9, 14}), at::randn({75, 21, 3, 3}), at::randn(75)};
    inputs.push_back(at::randn_like(conv_oracle(inputs, options)).to(at::kBFloat16));
    inputs[0] = inputs[0].to(at::kBFloat16);
    expect_like_oracle(
        [&](const auto& in) {
          return cpu_convolve(ConvMethod::kWinograd, in[0], in[1], options, {in[2], in[3], true});
        },
        [&](const auto& in) { return conv_oracle(in, options); }, inputs, rounding_of(at::kBFloat16));
  }
}

TEST(CpuConvolution, DirectMatchesTheOracle) {
  for (const ConvCase& test :
       {ConvCase{{3, 3, 33, 29}, 20, 7, {.stride = 2, .padding = 3}, true},
        ConvCase{{2, 5, 9, 14}, 33, 4, {.stride = 4}}, ConvCase{{4, 13, 7, 6}, 9, 1, {.stride = 2}},
        ConvCase{{3, 350, 15, 17}, 301, 1, {}, true}, ConvCase{{2, 130, 2, 1}, 17, 3, {.padding = 1}},
        ConvCase{{9, 24, 20, 20}, 3, 5, {.padding = 2}}})
    expect_right_convolution(ConvMethod::kDirect, test);
}

TEST(CpuConvolution, SignalsMatchTheOracle) {
  at::manual_seed(0);
  for (const auto& [channels, length, outs, kernel, stride, padding] : std::vector<std::array<int64_t, 6>>{
           {1, 50, 9, 7, 2, 3}, {33, 21, 70, 1, 1, 0}, {5, 3, 4, 1, 1, 2}, {18, 301, 17, 4, 3, 0}}) {
    const ConvOptions options{.stride = stride, .padding = padding};
    expect_like_oracle(
        [&](const auto& in) { return convolve_signals(in[0], in[1], options, {.bias = in[2], .relu = true}); },
        [&](const auto& in) { return at::conv1d(in[0], in[1], in[2], options.stride, options.padding).relu(); },
        {at::randn({3, channels, length}), at::randn({outs, channels, kernel}), at::randn(outs)}, kSumError);
  }
}

TEST(CpuConvolution, TransposedMatchesTheOracle) {
  at::manual_seed(0);
  for (const auto& [channels, outs, kernel, stride, padding, extra] : std::vector<std::array<int64_t, 6>>{
           {20, 1, 4, 2, 1, 0}, {40, 33, 3, 2, 1, 1}, {33, 40, 3, 1, 1, 0}, {7, 9, 2, 2, 0, 0}, {3, 5, 1, 3, 0, 2}}) {
    const ConvOptions options{.stride = stride, .padding = padding};
    const int64_t more = extra;
    expect_like_oracle([&](const auto& in) { return convolve_transposed(in[0], in[1], in[2], options, more); },
                       [&](const auto& in) {
                         return at::conv_transpose2d(in[0], in[1], in[2], options.stride, options.padding, more);
                       },
                       {at::randn({3, channels, 7, 10}), at::randn({channels, outs, kernel, kernel}), at::randn(outs)},
                       kWinogradError);
  }
}

TEST(CpuConvolution, DepthwiseMatchesTheOracle) {
  for (const int64_t kernel : {3, 5, 7}) {
    for (const int64_t stride : {1, 2}) {
      for (const std::vector<int64_t>& input : {std::vector<int64_t>{3, 21, 19, 26}, {2, 150, 4, 1}}) {
        const ConvOptions options{.stride = stride, .padding = kernel / 2, .groups = input[1]};
        expect_right_convolution(ConvMethod::kDepthwise, {input, input[1], kernel, options, kernel == 5});
      }
    }
  }
}

TEST(CpuConvolution, RandomShapesMatchTheOracle) {
  Random random(0, Purpose::kDraw);
  for (int i = 0; i < 40; ++i) {
    const int64_t channels = 1 + random.below(40), kernel = i % 2 == 0 ? 3 : 1 + 2 * random.below(3);
    const bool depthwise = i % 5 == 4 && channels > 1;
    const ConvCase test{{1 + random.below(3), channels, 1 + random.below(20), 1 + random.below(20)},
                        depthwise ? channels : 1 + random.below(40),
                        kernel,
                        {.stride = 1 + random.below(2), .padding = kernel / 2, .groups = depthwise ? channels : 1},
                        i % 3 == 0};
    const std::vector<int64_t> weight{test.outs, channels / test.options.groups, kernel, kernel};
    expect_right_convolution(conv_method(test.input, weight, test.options), test);
  }
}

TEST(CpuConvolution, TakesASliceOfTheWeightsAndABiasAlone) {
  at::manual_seed(0);
  const auto middle = [](const Tensor& weight) { return weight.slice(1, 5, 29); };
  for (const ConvMethod method : {ConvMethod::kWinograd, ConvMethod::kDirect}) {
    expect_like_oracle(
        [&](const auto& in) { return cpu_convolve(method, in[0], middle(in[1]), {.padding = 1}, {in[2]}); },
        [&](const auto& in) { return at::conv2d(in[0], middle(in[1]), in[2], 1, 1); },
        {at::randn({2, 24, 9, 7}), at::randn({18, 40, 3, 3}).contiguous(at::MemoryFormat::ChannelsLast), at::randn(18)},
        kWinogradError);
  }
}

TEST(CpuConvolution, AnImageHasTheSameBitsInAnyBatch) {
  at::manual_seed(0);
  on_every_instruction_set([] {
    for (const int64_t kernel : {1, 3}) {
      const Tensor x = at::randn({30, 96, 8, 8}), weight = at::randn({80, 96, kernel, kernel});
      const ConvOptions options{.padding = kernel / 2};
      EXPECT_TRUE(convolve(x, weight, options).slice(0, 7, 8).equal(convolve(x.slice(0, 7, 8), weight, options)));
    }
  });
}

TEST(CpuConvolution, TheRuleTakesWinogradWhereItSavesWork) {
  const ConvOptions plain{.padding = 1};
  EXPECT_EQ(conv_method({1, 64, 56, 56}, {64, 64, 3, 3}, plain), ConvMethod::kWinograd);
  EXPECT_EQ(conv_method({1, 512, 4, 4}, {512, 512, 3, 3}, plain), ConvMethod::kWinograd);
  EXPECT_EQ(conv_method({1, 64, 32, 32}, {128, 64, 3, 3}, {.stride = 2, .padding = 1}), ConvMethod::kWinograd);
  EXPECT_EQ(conv_method({1, 512, 1, 1}, {512, 512, 3, 3}, plain), ConvMethod::kDirect);
  EXPECT_EQ(conv_method({1, 3, 32, 32}, {64, 3, 3, 3}, plain), ConvMethod::kDirect);
  EXPECT_EQ(conv_method({1, 64, 32, 32}, {64, 16, 3, 3}, {.padding = 1, .groups = 4}), ConvMethod::kLibTorch);
}

TEST(CpuConvolution, ANanReachesTheResultThroughTheRelu) {
  const Tensor x = at::randn({1, 16, 8, 8}), weight = at::randn({16, 16, 3, 3});
  x[0][3][2][2].fill_(NAN);
  on_every_instruction_set([&] {
    for (const ConvMethod method : {ConvMethod::kWinograd, ConvMethod::kDirect}) {
      const Tensor y = cpu_convolve(method, x, weight, {.padding = 1}, {.bias = at::zeros(16), .relu = true});
      EXPECT_TRUE(y.select(3, 2).select(2, 2).isnan().all().item<bool>());
    }
  });
}

TEST(CpuConvolution, MixedPrecisionRoundsOnlyTheOperandsAndTheResult) {
  at::manual_seed(0);
  const Tensor x = at::randn({2, 32, 12, 12}), weight = at::randn({32, 32, 3, 3});
  const auto rounded = [](const Tensor& values) { return values.to(at::kBFloat16).to(at::kDouble); };
  const Tensor expected = at::conv2d(rounded(x), rounded(weight), {}, 1, 1);
  on_every_instruction_set([&] {
    const Autocast autocast(Precision("bf16"), at::kCPU);
    const Tensor y = convolve(x, weight, {.padding = 1});
    EXPECT_EQ(y.scalar_type(), at::kBFloat16);
    EXPECT_LT(relative_error(y, expected), rounding_of(at::kBFloat16));
  });
}

}  // namespace
}  // namespace lockstep
