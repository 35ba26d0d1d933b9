#include "tasks/detection/geometry.h"

namespace lockstep::detection {

Geometry::Geometry(std::vector<Parameter> parameters, at::Device device) : parameters_(std::move(parameters)) {
  std::vector<double> weights, periodic;
  for (const Parameter& parameter : parameters_) {
    weights.push_back(parameter.weight);
    periodic.push_back(parameter.periodic ? 1 : 0);
  }

  weights_ = at::tensor(weights).to(device);
  periodic_ = at::tensor(periodic).to(device, at::kFloat);
}

Tensor Geometry::distance(const Tensor& a, const Tensor& b, bool squared) const {
  // Whole turns are taken off the difference of a periodic number, which leaves it in -0.5..0.5.
  Tensor difference = a - b;
  if (!is_box()) difference = difference - difference.detach().round() * periodic_;

  const Tensor sizes = squared ? difference.square() : difference.abs();
  return (is_box() ? sizes : sizes * weights_.type_as(sizes)).sum(-1);
}

}  // namespace lockstep::detection
