#include "cpu/oracle.h"
#include "kernels/bias_act.h"
#include "kernels/gelu_grn.h"
#include "kernels/group_norm.h"
#include "kernels/upsampled_conv.h"

namespace lockstep {
namespace {

void expect_columns_match_their_twins(Backend backend, at::Device device, at::ScalarType type) {
  const std::vector<std::vector<int64_t>> shapes{
      {3, 17, 23, 16}, {2, 5, 7, 35}, {1, 1, 1, 264}, {5, 9, 4, 3}, {1, 40, 41, 128}};
  for (const auto& shape : shapes) {
    const auto map = [&] { return at::randn(shape).to(device, type); };
    const auto column = [&] { return at::randn(shape[3]).to(device, at::kFloat); };
    const auto grn = [](Backend form) {
      return [form](const std::vector<Tensor>& in) { return gelu_grn(in[0], in[1], in[2], form); };
    };
    const auto relu = [](Backend form) {
      return [form](const std::vector<Tensor>& in) {
        return bias_relu(in[0], in.size() > 2 ? in[2] : Tensor(), in[1], form);
      };
    };
    const Tensor x = map();
    x.select(3, 1).zero_();  // A norm of 0 has no gradient.
    expect_same_function(grn(backend), grn(Backend::kTwin), {x, column(), column()});
    const Tensor images = map().permute({0, 3, 1, 2});
    expect_same_function(relu(backend), relu(Backend::kTwin), {images, column()});
    expect_same_function(relu(backend), relu(Backend::kTwin), {images.contiguous(), column(), at::randn_like(images)});
  }
  for (const auto& [shape, groups] :
       std::map<std::vector<int64_t>, int64_t>{{{3, 64, 17, 23}, 32}, {{2, 35, 5, 7}, 1}, {{4, 24, 1, 1}, 2}}) {
    const auto column = [&, channels = shape[1]] { return at::randn(channels).to(device, at::kFloat); };
    for (const bool relu : {false, true}) {
      const auto norm = [relu, groups = groups](Backend form) {
        return [=](const std::vector<Tensor>& in) {
          return group_norm_act(in[0], {groups, in[1], in[2], 1e-3, relu}, form);
        };
      };
      expect_same_function(norm(backend), norm(Backend::kTwin),
                           {(at::randn(shape) + 2).to(device, type), column(), column()});
    }
  }
  const Tensor nan = at::full({1, 8, 1, 1}, NAN).to(device, type);
  EXPECT_TRUE(bias_relu(nan, {}, at::zeros(8, device), backend).isnan().all().item<bool>());
  const Tensor ones = at::ones(8).to(device, at::kFloat);
  EXPECT_TRUE(group_norm_act(nan, {2, ones, ones, 1e-5, true}, backend).isnan().all().item<bool>());
}

TEST_F(KernelTest, ColumnKernelsMatchTheirTwins) {
  for (const auto type : {at::kFloat, at::kHalf, at::kBFloat16})
    expect_columns_match_their_twins(Backend::kKernel, device, type);
}

TEST_F(KernelTest, GroupNormKeepsTheVarianceUnderALargeMean) {
  // In floats, E[x^2] - E[x]^2 would be off by about 6 here, where the variance is 1.
  const Tensor ones = at::ones(8, device), x = at::randn({2, 8, 16, 16}, device) + 1e4;
  EXPECT_NEAR(group_norm_act(x, {1, ones, ones}, Backend::kKernel).std().item<double>(), 1, 1e-3);
}

TEST(Columns, LoopsMatchTheirTwins) {
  at::manual_seed(0);
  on_every_instruction_set([] {
    for (const auto type : {at::kFloat, at::kBFloat16})
      expect_columns_match_their_twins(Backend::kLoop, at::kCPU, type);
  });
}

TEST(UpsampledConv, MatchesUpsamplingAndThenConvolving) {
  at::manual_seed(0);
  expect_same_function(
      [](const auto& in) { return upsampled_conv(in[0], in[1], Backend::kTwin); },
      [](const auto& in) { return at::conv2d(at::upsample_nearest2d(in[0], {6, 10}), in[1], {}, 1, 1); },
      {at::randn({2, 7, 3, 5}), at::randn({4, 7, 3, 3})});
}

}  // namespace
}  // namespace lockstep
