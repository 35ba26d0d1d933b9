#include "program/stand_ins.h"

#include "kernels/attention.h"
#include "kernels/convolution.h"
#include "kernels/group_norm.h"
#include "kernels/layer_norm.h"
#include "kernels/linear.h"
#include "kernels/max_pool.h"
#include "kernels/norm_act.h"
#include "kernels/pointwise.h"
#include "kernels/product_path.h"
#include "kernels/weight_copies.h"

namespace lockstep::program {
namespace {

Tensor tensor_or_none(const c10::IValue& value) { return value.isTensor() ? value.toTensor() : Tensor(); }

/// Whether `x` is a dense tensor of 16- or 32-bit floats, with some elements.
bool is_activation(const Tensor& x) {
  const at::ScalarType type = x.scalar_type();
  return x.layout() == at::kStrided && x.numel() > 0 &&
         (type == at::kFloat || type == at::kHalf || type == at::kBFloat16);
}

/// Whether the kernels can read this as a float32 for each channel.
bool has_each_channel(const Tensor& numbers, int64_t channels) {
  return numbers.defined() && numbers.scalar_type() == at::kFloat && numbers.dim() == 1 &&
         numbers.size(0) == channels && numbers.is_contiguous();
}

/// Whether these can go into a convolution or a matrix product that has so many outputs.
bool are_operands(const Tensor& x, const Tensor& weight, const Tensor& bias, int64_t outputs) {
  return is_activation(x) && is_activation(weight) && type_in_products(x) == type_in_products(weight) &&
         (!bias.defined() || has_each_channel(bias, outputs));
}

/// The one number that a list of strides, paddings or the like holds for all axes. It is -1 if they differ.
int64_t same_for_all(const c10::IValue& list) {
  const std::vector<int64_t> numbers = list.toIntVector();
  return !numbers.empty() && std::ranges::count(numbers, numbers[0]) == std::ssize(numbers) ? numbers[0] : -1;
}

bool is_valid(const ConvOptions& options) {
  return options.stride > 0 && options.padding >= 0 && options.dilation > 0 && options.groups > 0;
}

/// The rate of a dropout from its arguments `p` and `train`.
double dropout_rate(const c10::IValue& share, const c10::IValue& training) {
  return training.toBool() ? share.toDouble() : 0;
}

bool is_rate(double share) { return share >= 0 && share < 1; }

}  // namespace

// input, weight, bias, stride, padding, dilation, groups
Tensor convolution_stand_in(const Values& values, bool relu) {
  const Tensor &x = values[0].toTensor(), &weight = values[1].toTensor();
  const ConvFinish finish{.bias = tensor_or_none(values[2]), .relu = relu};
  const ConvOptions options{.stride = same_for_all(values[3]),
                            .padding = same_for_all(values[4]),
                            .dilation = same_for_all(values[5]),
                            .groups = values[6].toInt()};
  if (x.dim() != weight.dim() || !is_valid(options) || !are_operands(x, weight, finish.bias, weight.size(0))) return {};

  if (x.dim() == 3) return convolve_signals(x, weight, options, finish);
  return x.dim() == 4 && weight.size(2) == weight.size(3) ? convolve(x, weight, options, finish) : Tensor();
}

// input, weight, bias, stride, padding, output_padding, groups, dilation
Tensor transposed_convolution_stand_in(const Values& values) {
  const Tensor &x = values[0].toTensor(), &weight = values[1].toTensor();
  const Tensor bias = tensor_or_none(values[2]);
  const int64_t output_padding = same_for_all(values[5]);
  const ConvOptions options{.stride = same_for_all(values[3]),
                            .padding = same_for_all(values[4]),
                            .dilation = same_for_all(values[7]),
                            .groups = values[6].toInt()};

  if (x.dim() != 4 || weight.dim() != 4 || !is_valid(options) || output_padding < 0) return {};
  if (!are_operands(x, weight, bias, weight.size(1))) return {};
  return convolve_transposed(x, weight, bias, options, output_padding);
}

// input, weight, bias
Tensor linear_stand_in(const Values& values, bool relu) {
  const Tensor &x = values[0].toTensor(), &weight = values[1].toTensor();
  const Tensor bias = tensor_or_none(values[2]);
  if (x.dim() < 2 || weight.dim() != 2 || !are_operands(x, weight, bias, weight.size(0))) return {};
  return linear_layer(x, weight, bias, {.relu = relu});
}

// input, weight, bias, running_mean, running_var, training, momentum, eps, cudnn_enabled; residual
Tensor batch_norm_stand_in(const Values& values, Activation activation, bool owns_input) {
  const Tensor& x = values[0].toTensor();
  const Tensor residual = tensor_or_none(values[9]);
  const bool training = values[5].toBool();
  const BatchNormState norm{.weight = tensor_or_none(values[1]),
                            .bias = tensor_or_none(values[2]),
                            .running_mean = tensor_or_none(values[3]),
                            .running_variance = tensor_or_none(values[4]),
                            .momentum = values[6].toDouble(),
                            .epsilon = values[7].toDouble()};

  if (!is_activation(x) || x.dim() < 2 || x.dim() > 4 || (training && x.numel() == x.size(1))) return {};
  if (residual.defined() && (residual.sizes() != x.sizes() || !is_activation(residual))) return {};
  for (const Tensor& numbers : {norm.weight, norm.bias, norm.running_mean, norm.running_variance}) {
    if (!has_each_channel(numbers, x.size(1))) return {};
  }

  // A batch of signals [N, C, L] is one of images with one row.
  const auto as_images = [](const Tensor& given) {
    return given.defined() && given.dim() == 3 ? given.unsqueeze(2) : given;
  };
  Tensor input = as_images(x);
  if (!owns_input && has_mixed_cpu_kernel(x) && at::GradMode::is_enabled())
    input = input.clone(input.dim() == 4 ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::Contiguous);

  const Tensor y = norm_act(input, as_images(residual), norm, activation, training);
  return x.dim() == 3 ? y.squeeze(2) : y;
}

// input, num_groups, weight, bias, eps, cudnn_enabled
Tensor group_norm_stand_in(const Values& values, bool relu) {
  const Tensor& x = values[0].toTensor();
  const GroupNorm norm{.groups = values[1].toInt(),
                       .weight = tensor_or_none(values[2]),
                       .bias = tensor_or_none(values[3]),
                       .epsilon = values[4].toDouble(),
                       .relu = relu};

  if (x.dim() != 4 || !is_activation(x) || norm.groups <= 0 || x.size(1) % norm.groups != 0) return {};
  if (!has_each_channel(norm.weight, x.size(1)) || !has_each_channel(norm.bias, x.size(1))) return {};
  return group_norm_act(x, norm, column_backend_for(Kernel::kGroupNorm, x));
}

// input, normalized_shape, weight, bias, eps, cudnn_enable
Tensor layer_norm_stand_in(const Values& values) {
  const Tensor& x = values[0].toTensor();
  const LayerNorm norm{
      .weight = tensor_or_none(values[2]), .bias = tensor_or_none(values[3]), .epsilon = values[4].toDouble()};

  if (!is_activation(x) || x.dim() == 0 || values[1].toIntVector() != std::vector{x.size(-1)}) return {};
  if (!has_each_channel(norm.weight, x.size(-1)) || !has_each_channel(norm.bias, x.size(-1))) return {};
  return backend_for(Kernel::kLayerNorm, x) == Backend::kTwin ? Tensor() : norm(x);
}

// self, kernel_size, stride, padding, dilation, ceil_mode
Tensor max_pool_stand_in(const Values& values) {
  const bool halves = same_for_all(values[1]) == 3 && same_for_all(values[2]) == 2 && same_for_all(values[3]) == 1 &&
                      same_for_all(values[4]) == 1 && !values[5].toBool();
  return halves && values[0].toTensor().dim() == 4 ? halving_max_pool(values[0].toTensor()) : Tensor();
}

// query, key, value, attn_mask, dropout_p, is_causal, scale, enable_gqa
Tensor attention_stand_in(const Values& values) {
  const Tensor &query = values[0].toTensor(), &key = values[1].toTensor(), &value = values[2].toTensor();
  const double dropout = values[4].toDouble();
  if (!values[3].isNone() || !is_rate(dropout) || query.dim() != 4 || key.dim() != 4) return {};
  if (!is_activation(query) || !is_activation(key) || !is_activation(value)) return {};

  const bool has_same_heads = key.sizes() == value.sizes() && key.size(0) == query.size(0) &&
                              key.size(1) == query.size(1) && key.size(3) == query.size(3);
  const double usual_scale = 1 / std::sqrt(query.size(3));
  const bool is_scaled_as_usual = values[6].isNone() || std::abs(values[6].toDouble() / usual_scale - 1) < 1e-12;
  if (!has_same_heads || !is_scaled_as_usual || product_path(query) == ProductPath::kLibTorch) return {};

  // The kernel keeps each sample's weights for the backward pass, which LibTorch does only with dropout. For long
  // sequences that would take too much memory.
  constexpr int64_t kMostWeightsOfAHead = 1 << 18;
  if (dropout == 0 && query.size(2) * key.size(2) > kMostWeightsOfAHead) return {};

  const auto by_token = [](const Tensor& by_head) { return by_head.transpose(1, 2).flatten(2); };
  const AttentionOptions options{
      .heads = query.size(1), .dropout = dropout, .causal = values[5].toBool(), .hashes_dropout = true};
  return attention(by_token(query), by_token(key), by_token(value), options)
      .unflatten(2, {query.size(1), -1})
      .transpose(1, 2);
}

// self, approximate; p, train
Tensor gelu_stand_in(const Values& values) {
  const Tensor& x = values[0].toTensor();
  const std::string_view formula = values[1].toStringView();
  const double dropout = dropout_rate(values[2], values[3]);
  if (!takes_pointwise_kernel(x) || !is_rate(dropout) || (formula != "none" && formula != "tanh")) return {};
  return pointwise(x, formula == "tanh" ? cpu::Curve::kTanhGelu : cpu::Curve::kGelu, dropout);
}

// input, p, train; added
Tensor dropout_stand_in(const Values& values) {
  const Tensor& x = values[0].toTensor();
  const Tensor added = tensor_or_none(values[3]);
  const double dropout = dropout_rate(values[1], values[2]);
  if (!takes_pointwise_kernel(x) || !is_rate(dropout)) return {};

  if (!added.defined() || (added.sizes() == x.sizes() && takes_pointwise_kernel(added)))
    return pointwise(x, cpu::Curve::kIdentity, dropout, added);
  return pointwise(x, cpu::Curve::kIdentity, dropout) + added;
}

}  // namespace lockstep::program
