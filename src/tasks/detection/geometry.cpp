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
  Tensor difference = a - b;
  if (!is_box()) difference = difference - difference.detach().round() * periodic_;
  const Tensor sizes = squared ? difference.square() : difference.abs();
  return (is_box() ? sizes : sizes * weights_.type_as(sizes)).sum(-1);
}

Tensor generalised_iou(const Tensor& a, const Tensor& b) {
  const auto area = [](const Tensor& sides) {
    const std::vector<Tensor> each = sides.unbind(-1);
    return each[0] * each[1];
  };
  const std::vector<Tensor> p = a.chunk(2, -1), q = b.chunk(2, -1);
  const Tensor p_low = p[0].sub(p[1], 0.5), p_high = p[0].add(p[1], 0.5);
  const Tensor q_low = q[0].sub(q[1], 0.5), q_high = q[0].add(q[1], 0.5);
  const Tensor common = area((at::minimum(p_high, q_high) - at::maximum(p_low, q_low)).clamp_min(0));
  const Tensor either = area(p[1]) + area(q[1]) - common;
  const Tensor hull = area(at::maximum(p_high, q_high) - at::minimum(p_low, q_low));
  return common / either + either / hull - 1;
}

}  // namespace lockstep::detection
