#include "optim/muon.h"

#include <cmath>
#include <map>

namespace lockstep {

Muon::Muon(const Scope& scope) : PlainOptimizer(scope, {.lr = 1e-3, .weight_decay = 0.1}) {
  if (ns_coefficients.size() != 3) scope["ns_coefficients"].complain("give three numbers");
}

Muon::Auxiliary Muon::choose_auxiliary(const std::vector<TrainedParameter>& parameters) const {
  Auxiliary auxiliary{.lr = adamw.lr};
  for (const TrainedParameter& parameter : parameters) {
    const ParameterRole& role = parameter.role;
    if (!parameter.is_matrix || role.is_embedding || role.is_output_weight || role.is_clipped_output_weight)
      auxiliary.names.insert(parameter.name);
  }

  const std::vector<std::string> names = names_of(parameters);
  for (const std::string& pattern : adamw.match) {
    for (const std::string& name : matching(pattern, names, adamw.scope()["match"])) auxiliary.names.insert(name);
  }
  return auxiliary;
}

void Muon::step(const GroupInputs& inputs) const {
  if (!inputs.group.is_auxiliary) {
    PlainOptimizer::step(inputs);
    return;
  }

  const kernels::UpdateRule rule{.kind = kernels::UpdateRule::Kind::kAdamW,
                                 .momentum = adamw.betas[0],
                                 .square_momentum = adamw.betas[1],
                                 .epsilon = adamw.eps};
  update(rule, inputs, backend_for(Kernel::kUpdate, inputs.gradients));
}

/// [count, rows, columns] -> the same, with the singular vectors kept and the singular values brought near 1.
Tensor Muon::orthogonalised(const Tensor& matrices, at::ScalarType product_type) const {
  // The Gram matrix of the shorter side is the cheaper one.
  if (matrices.size(1) > matrices.size(2)) return orthogonalised(matrices.mT(), product_type).mT();

  // The steps diverge from a singular value much above 1, and none exceeds the Frobenius norm.
  const Tensor norms = at::linalg_vector_norm(matrices, /*ord=*/2, at::IntArrayRef{1, 2}, /*keepdim=*/true);
  Tensor x = (matrices / norms.clamp_min(eps)).to(product_type);

  for (int64_t i = 0; i < ns_steps; ++i) {
    const Tensor gram = x.bmm(x.mT());
    const Tensor polynomial = gram.baddbmm(gram, gram, /*beta=*/ns_coefficients[1], /*alpha=*/ns_coefficients[2]);
    x = x.baddbmm(polynomial, x, /*beta=*/ns_coefficients[0]);
  }
  return x.type_as(matrices);
}

double Muon::rate_factor(int64_t rows, int64_t columns) const {
  if (adjust_lr_fn == "original")
    return std::sqrt(std::max(1.0, static_cast<double>(rows) / static_cast<double>(columns)));

  // An orthogonal matrix has a root mean square of 1 / sqrt(its longer side). AdamW's steps have about this one (Liu et
  // al., 2025).
  constexpr double kAdamWRootMeanSquare = 0.2;
  return kAdamWRootMeanSquare * std::sqrt(static_cast<double>(std::max(rows, columns)));
}

Muon::Updated Muon::updated(const GroupInputs& inputs) const {
  const Tensor mean = inputs.state[0].lerp(inputs.gradients, 1 - momentum);
  const Tensor direction = nesterov ? inputs.gradients.lerp(mean, momentum) : mean.clone();

  std::map<std::vector<int64_t>, std::vector<Tensor>> by_shape;
  for (const Tensor& tensor : inputs.tensors_of(direction)) by_shape[tensor.sizes().vec()].push_back(tensor);

  // float16 has too little range for the products, and the GPUs that train in it have no bfloat16.
  const at::ScalarType product_type = inputs.autocast == at::kBFloat16 ? at::kBFloat16 : direction.scalar_type();
  for (const auto& [shape, tensors] : by_shape) {
    const Tensor stacked = at::stack(tensors);
    const Tensor matrices = stacked.flatten(/*start_dim=*/2);
    const Tensor steps = orthogonalised(matrices, product_type).mul_(rate_factor(matrices.size(1), matrices.size(2)));
    at::_foreach_copy_(tensors, steps.contiguous().view_as(stacked).unbind());
  }

  const Tensor decayed = inputs.parameters * (1 - inputs.rate * inputs.weight_decay);
  return {.parameters = decayed.sub_(direction.mul_(inputs.rate)), .state = {mean}};
}

}  // namespace lockstep
