#pragma once

#include <torch/csrc/autograd/autograd.h>

#include "support/devices.h"

namespace lockstep {

/// The relative error allowed. What is stored in 16 bits may be off by its rounding: half a unit of the last place.
inline double rounding_of(at::ScalarType type) {
  static const std::map<at::ScalarType, double> kRounding{
      {at::kDouble, 1e-13}, {at::kFloat, 2e-6}, {at::kHalf, 0x1p-11}, {at::kBFloat16, 0x1p-8}};
  return kRounding.at(type);
}

using Operation = std::function<Tensor(const std::vector<Tensor>&)>;

/// The output and every gradient of `actual` on `inputs`, against those of `expected` in float64 on the same values.
inline void expect_same_function(const Operation& actual, const Operation& expected,
                                 const std::vector<Tensor>& inputs) {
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
    EXPECT_LT(relative_error(found[i], wanted[i]), rounding_of(found[i].scalar_type())) << i << " of " << y.sizes();
}

}  // namespace lockstep
