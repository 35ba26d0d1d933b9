// Most operators have a CPU kernel. Those that only GPUs have are written out here.
#include "hollow_gpu/on_host.h"

#include <ATen/ATen.h>
#include <ATen/CPUGeneratorImpl.h>

namespace hollow {
namespace {

using aten_call::Values;

/// The arguments of a call, by name.
struct Arguments {
  const c10::FunctionSchema& schema;
  const Values& values;

  [[nodiscard]] c10::IValue operator[](const char* name) const {
    const auto index = schema.argumentIndexWithName(name);
    return index ? values[*index] : c10::IValue();
  }

  [[nodiscard]] at::Tensor tensor(const char* name) const {
    return (*this)[name].isTensor() ? (*this)[name].toTensor() : at::Tensor();
  }
};

struct Attention {
  /// `seed` keys the dropout.
  Attention(const Arguments& in, const at::Tensor& seed)
      : query(in.tensor("query")),
        key(in.tensor("key")),
        value(in.tensor("value")),
        scale(in["scale"].toOptional<double>().value_or(1 / std::sqrt(query.size(3)))) {
    at::Tensor scores = query.matmul(key.mT()) * scale;
    if (in.tensor("attn_bias").defined()) scores += in.tensor("attn_bias");
    if (in["is_causal"].toBool()) scores += at::full_like(scores, -INFINITY).triu(1);
    weights = scores.softmax(3);

    const double share = 1 - in["dropout_p"].toDouble();
    kept = at::ones_like(weights);
    if (share < 1) kept.bernoulli_(share, at::detail::createCPUGenerator(seed.item<int64_t>())).div_(share);
  }

  at::Tensor query, key, value;
  double scale;
  at::Tensor weights, kept;
};

/// The seed travels to the backward pass in the place of the logarithms of the sums.
Values attention(const Arguments& in) {
  const at::Tensor seed = in["dropout_p"].toDouble() > 0 ? at::randint(1 << 20, {}, at::kFloat) : at::zeros({});
  const Attention layer(in, seed);
  return {(layer.weights * layer.kept).matmul(layer.value), seed};
}

Values attention_backward(const Arguments& in) {
  const Attention layer(in, in.tensor("logsumexp").flatten()[0]);
  const at::Tensor dy = in.values[0].toTensor(), dweights = dy.matmul(layer.value.mT()) * layer.kept;
  const at::Tensor dscores = layer.weights * (dweights - (dweights * layer.weights).sum(3, true)) * layer.scale;
  return {dscores.matmul(layer.key), dscores.mT().matmul(layer.query), (layer.weights * layer.kept).mT().matmul(dy)};
}

Values batch_norm(const Arguments& in) {
  const auto [y, mean, inverse] = at::native_batch_norm(
      in.tensor("input"), in.tensor("weight"), in.tensor("bias"), in.tensor("running_mean"), in.tensor("running_var"),
      in["training"].toBool(), in["exponential_average_factor"].toDouble(), in["epsilon"].toDouble());
  return {y, mean, inverse};
}

Values batch_norm_backward(const Arguments& in) {
  const auto [dx, dweight, dbias] = at::native_batch_norm_backward(
      in.tensor("grad_output"), in.tensor("input"), in.tensor("weight"), {}, {}, in.tensor("save_mean"),
      in.tensor("save_var"), /*train=*/true, in["epsilon"].toDouble(), {true, true, true});
  return {dx, dweight, dbias};
}

/// The CPU's kernel wants a buffer that the GPU's does not keep.
Values log_sigmoid_backward(const Arguments& in) { return {in.tensor("grad_output") * (-in.tensor("self")).sigmoid()}; }

bool is_narrow(at::ScalarType type) { return type == at::kHalf || type == at::kBFloat16; }

/// A GPU works in 32 bits, and rounds the result.
void widen(const c10::FunctionSchema& schema, Values& arguments) {
  arguments = aten_call::with_tensors(arguments, [](const at::Tensor& tensor) {
    return is_narrow(tensor.scalar_type()) ? tensor.to(at::kFloat) : tensor;
  });
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string& name = schema.arguments()[i].name();
    if (name == "half_to_float") arguments[i] = false;
    if (name.ends_with("dtype") && arguments[i].isInt() && is_narrow(arguments[i].toScalarType()))
      arguments[i] = at::kFloat;
  }
}

}  // namespace

Values call_on_host(const c10::OperatorHandle& op, Values arguments) {
  static const std::map<std::string, Values (*)(const Arguments&)> kWrittenOut{
      {"aten::_scaled_dot_product_flash_attention", attention},
      {"aten::_scaled_dot_product_flash_attention_backward", attention_backward},
      {"aten::_scaled_dot_product_efficient_attention", attention},
      {"aten::_scaled_dot_product_efficient_attention_backward", attention_backward},
      {"aten::cudnn_batch_norm", batch_norm},
      {"aten::cudnn_batch_norm_backward", batch_norm_backward},
      {"aten::log_sigmoid_backward", log_sigmoid_backward}};

  if (!op.schema().is_mutable() || op.schema().name() == "aten::native_batch_norm") widen(op.schema(), arguments);
  for (c10::IValue& argument : arguments) {
    if (argument.isDevice()) argument = at::Device(at::kCPU);
  }
  if (const auto found = kWrittenOut.find(op.schema().name()); found != kWrittenOut.end())
    return found->second({op.schema(), arguments});
  op.callBoxed(arguments);
  return arguments;
}

}  // namespace hollow
