#include "kernels/columns.h"

#include <torch/csrc/autograd/autograd.h>

#include "kernels/dense.h"
#include "support/devices.h"

namespace lockstep {
namespace {

using Operation = std::function<Tensor(const std::vector<Tensor>&)>;

/// The output and every gradient of `actual` on `inputs`, against those of `expected` in float64 on the same values.
void expect_same_function(const Operation& actual, const Operation& expected, const std::vector<Tensor>& inputs,
                          const std::map<at::ScalarType, double>& tolerances) {
  std::vector<Tensor> given(inputs.size()), wide(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    given[i] = inputs[i].detach().requires_grad_();
    wide[i] = inputs[i].to(at::kCPU, at::kDouble).detach().requires_grad_();
  }
  const Tensor y = actual(given), wanted_y = expected(wide), dy = at::randn_like(y) + 0.5;
  std::vector<Tensor> found = torch::autograd::grad({y}, given, {dy});
  std::vector<Tensor> wanted = torch::autograd::grad({wanted_y}, wide, {dy.to(wanted_y)});
  found.push_back(y);
  wanted.push_back(wanted_y);
  for (size_t i = 0; i < found.size(); ++i)
    EXPECT_LT(relative_error(found[i], wanted[i]), tolerances.at(found[i].scalar_type())) << i << " of " << y.sizes();
}

void expect_columns_match_their_twins(Backend backend, at::Device device, at::ScalarType type) {
  // What is stored in 16 bits may be off by its rounding: half a unit of the last place.
  const std::map<at::ScalarType, double> rounding{
      {at::kDouble, 1e-13}, {at::kFloat, 2e-6}, {at::kHalf, 0x1p-11}, {at::kBFloat16, 0x1p-8}};
  const std::vector<std::vector<int64_t>> shapes{{3, 17, 23, 16}, {2, 5, 7, 35}, {1, 1, 1, 264}, {5, 9, 4, 3}};
  for (const auto& shape : shapes) {
    const auto map = [&] { return at::randn(shape).to(device, type); };
    const auto column = [&] { return at::randn(shape[3]).to(device, type == at::kDouble ? type : at::kFloat); };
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
    expect_same_function(grn(backend), grn(Backend::kTwin), {x, column(), column()}, rounding);
    const Tensor images = map().permute({0, 3, 1, 2});
    expect_same_function(relu(backend), relu(Backend::kTwin), {images, column()}, rounding);
    expect_same_function(relu(backend), relu(Backend::kTwin), {images.contiguous(), column(), at::randn_like(images)},
                         rounding);
  }
  const Tensor nan = at::full({1, 8, 1, 1}, NAN).to(device, type);
  EXPECT_TRUE(bias_relu(nan, {}, at::zeros(8, device), backend).isnan().all().item<bool>());
}

TEST_F(KernelTest, ColumnKernelsMatchTheirTwins) {
  for (const auto type : {at::kFloat, at::kHalf, at::kBFloat16})
    expect_columns_match_their_twins(Backend::kKernel, device, type);
}

TEST(Columns, LoopsMatchTheirTwins) {
  at::manual_seed(0);
  for (const auto type : {at::kFloat, at::kDouble}) expect_columns_match_their_twins(Backend::kLoop, at::kCPU, type);
}

TEST(UpsampledConv, MatchesUpsamplingAndThenConvolving) {
  at::manual_seed(0);
  expect_same_function(
      [](const auto& in) { return upsampled_conv(in[0], in[1]); },
      [](const auto& in) { return at::conv2d(at::upsample_nearest2d(in[0], {6, 10}), in[1], {}, 1, 1); },
      {at::randn({2, 7, 3, 5}), at::randn({4, 7, 3, 3})}, {{at::kFloat, 2e-6}});
}

}  // namespace
}  // namespace lockstep
