#include "kernels/convolution.h"

#include <torch/csrc/autograd/custom_function.h>

#include "kernels/bias_act.h"
#include "kernels/cpu/workers.h"
#include "kernels/cudnn_convolution.h"
#include "kernels/depthwise.h"
#include "kernels/product_path.h"
#include "kernels/run_columns.h"
#include "kernels/saved_value.h"
#include "kernels/upsampled_conv.h"

namespace lockstep {
namespace {

/// The height or width of the output, or 0 if the kernel does not fit the input.
int64_t output_side(int64_t side, int64_t kernel, const ConvOptions& options) {
  const int64_t reach = (options.upsampled ? 2 * side : side) + 2 * options.padding - options.dilation * (kernel - 1);
  return reach > 0 ? (reach - 1) / options.stride + 1 : 0;
}

/// Whether Winograd's method takes less work than a direct product for one image, counted in multiplications. A
/// transform costs about six for each point and channel.
bool winograd_is_cheaper(int64_t height, int64_t width, int64_t in_channels, int64_t out_channels,
                         const ConvOptions& options) {
  constexpr int64_t kTransformCost = 6;
  constexpr int64_t kGatherCost = 2;
  constexpr int64_t kTile = 4;
  constexpr int64_t kMinChannels = 8;

  const int64_t side = options.dilation * kTile;
  const int64_t points = options.stride == 2 ? 81 : 36;
  const int64_t tiles =
      cpu::divide_up(height, side) * cpu::divide_up(width, side) * options.dilation * options.dilation;
  const int64_t padded_in = std::max(in_channels, kMinChannels);
  const int64_t padded_out = std::max(out_channels, kMinChannels);

  const int64_t winograd_cost = tiles * points * (padded_in * padded_out + kTransformCost * (padded_in + padded_out));
  const int64_t direct_cost = height * width * 9 * in_channels * (padded_out + kGatherCost);
  return winograd_cost < direct_cost;
}

/// Returns the weight in channels-last layout. With `allow_slice`, a slice of the input channels of a larger 3 x 3
/// weight is used as it is, without a copy.
Tensor weight_for_kernels(const Tensor& weight, bool allow_slice) {
  const int64_t tap_stride = weight.stride(3);
  if (allow_slice && weight.strides() == at::IntArrayRef{9 * tap_stride, 1, 3 * tap_stride, tap_stride}) return weight;
  return weight.contiguous(at::MemoryFormat::ChannelsLast);
}

/// The arguments of a convolution that are not tensors. The forward pass saves them for the backward pass.
struct ConvPlan {
  ConvMethod method;
  ConvOptions options;
  bool has_bias, has_added, relu;
  bool one_row = false;

  [[nodiscard]] const cpu::ConvolutionMethod& kernels() const {
    if (method == ConvMethod::kWinograd) return cpu::table().winograd;
    if (method == ConvMethod::kDepthwise) return cpu::table().depthwise;
    return cpu::table().direct;
  }

  [[nodiscard]] cpu::Convolution describe(const Tensor& x, const Tensor& weight) const {
    const int64_t kernel = weight.size(3);
    const int64_t height = one_row ? 1 : output_side(x.size(2), kernel, options);
    return {.element = element_of(x),
            .in = map_shape(x),
            .out = {x.size(0), height, output_side(x.size(3), kernel, options), weight.size(0)},
            .kernel = kernel,
            .stride = options.stride,
            .padding = options.padding,
            .dilation = options.dilation,
            .upsampled = options.upsampled,
            .weights = weight.const_data_ptr<float>(),
            .tap_stride = weight.is_contiguous(at::MemoryFormat::ChannelsLast) ? weight.size(1) : weight.stride(3),
            .one_row = one_row};
  }
};

/// Views a channels-last map as the rows that `run_columns` takes.
Tensor pixel_rows(const Tensor& map) { return map.permute({0, 2, 3, 1}).view({1, 1, -1, map.size(1)}); }

/// With no pivot, the first sum of this step is the plain sum of each channel.
Tensor channel_sums(const Tensor& map) {
  return run_columns(kernels::ColumnStep::kNormMoments, {pixel_rows(map)}).first_sum[0];
}

struct CpuConvolution : torch::autograd::Function<CpuConvolution> {
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& input, const Tensor& given_weight,
                        const std::optional<Tensor>& given_bias, const std::optional<Tensor>& given_added,
                        const ConvPlan& plan) {
    RECORD_FUNCTION("lockstep::convolution", {input});

    const Tensor x = packed(input, at::MemoryFormat::ChannelsLast);
    const Tensor bias = packed(given_bias.value_or(Tensor()));
    const Tensor added = packed(given_added.value_or(Tensor()), at::MemoryFormat::ChannelsLast);
    const Tensor weight = weight_for_kernels(given_weight, /*allow_slice=*/plan.method == ConvMethod::kWinograd);
    const cpu::Convolution conv = plan.describe(x, weight);

    Tensor y = new_map(conv.out, x.scalar_type());
    TORCH_CHECK(!added.defined() || added.sizes() == y.sizes(), "cannot add ", added.sizes(), " to ", y.sizes());
    plan.kernels().forward(conv, x.const_data_ptr(), {pointer_or_null<float>(bias), pointer_or_null(added), plan.relu},
                           y.data_ptr());

    context->save_for_backward({x, weight, plan.relu ? y : Tensor()});
    save_value(context, plan);
    return y;
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& gradients) {
    RECORD_FUNCTION("lockstep::convolution_backward", {gradients[0]});
    const auto saved = context->get_saved_variables();
    const Tensor& x = saved[0];
    const Tensor& weight = saved[1];
    const auto& plan = saved_value<ConvPlan>(context);
    const cpu::Convolution conv = plan.describe(x, weight);

    // Go back through the ReLU, and sum the bias's gradient in the same pass.
    Tensor dy = packed(gradients[0], at::MemoryFormat::ChannelsLast);
    Tensor dbias;
    if (plan.relu) {
      const ColumnResult through_relu =
          run_columns(kernels::ColumnStep::kReluGradient, {pixel_rows(saved[2]), pixel_rows(dy)});
      dy = through_relu.out.as_strided(dy.sizes(), dy.strides());
      dbias = through_relu.first_sum[0];
    } else if (plan.has_bias && context->needs_input_grad(2)) {
      dbias = channel_sums(dy);
    }

    Tensor dx, dweight;
    if (context->needs_input_grad(1)) {
      dweight = at::empty(weight.sizes(), weight.options(), at::MemoryFormat::ChannelsLast);
      plan.kernels().weight_gradient(conv, x.const_data_ptr(), dy.const_data_ptr(), dweight.data_ptr<float>());
    }
    if (context->needs_input_grad(0)) {
      dx = new_map(conv.in, x.scalar_type());
      plan.kernels().input_gradient(conv, dy.const_data_ptr(), dx.data_ptr());
    }
    return {dx, dweight, dbias, plan.has_added ? dy : Tensor(), {}};
  }
};

/// A transposed convolution is the input gradient of the convolution that has the same weight and goes the other way.
struct CpuTransposedConvolution : torch::autograd::Function<CpuTransposedConvolution> {
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& input, const Tensor& given_weight,
                        const std::optional<Tensor>& bias, const ConvPlan& plan, const cpu::MapShape& result) {
    RECORD_FUNCTION("lockstep::transposed_convolution", {input});
    const Tensor x = packed(input, at::MemoryFormat::ChannelsLast);
    const Tensor weight = weight_for_kernels(given_weight, /*allow_slice=*/false);

    Tensor y = new_map(result);
    plan.kernels().input_gradient(plan.describe(y, weight), x.const_data_ptr(), y.data_ptr());
    if (bias) y += bias->view({-1, 1, 1});

    context->save_for_backward({x, weight});
    save_value(context, plan);
    return y;
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& gradients) {
    RECORD_FUNCTION("lockstep::transposed_convolution_backward", {gradients[0]});
    const auto saved = context->get_saved_variables();
    const Tensor& x = saved[0];
    const Tensor& weight = saved[1];
    const auto& plan = saved_value<ConvPlan>(context);
    const Tensor dy = packed(gradients[0], at::MemoryFormat::ChannelsLast);
    const cpu::Convolution conv = plan.describe(dy, weight);

    Tensor dx, dweight;
    if (context->needs_input_grad(0)) {
      dx = new_map(conv.out);
      plan.kernels().forward(conv, dy.const_data_ptr(), /*finish=*/{}, dx.data_ptr());
    }
    if (context->needs_input_grad(1)) {
      dweight = at::empty(weight.sizes(), weight.options(), at::MemoryFormat::ChannelsLast);
      plan.kernels().weight_gradient(conv, dy.const_data_ptr(), x.const_data_ptr(), dweight.data_ptr<float>());
    }
    return {dx, dweight, plan.has_bias ? channel_sums(dy) : Tensor(), {}, {}};
  }
};

Tensor aten_convolution(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options) {
  if (options.upsampled) {
    const Tensor y = upsampled_conv(x, weight, kernel_or_twin(Kernel::kUpsampledConv, weight));
    return bias.defined() ? y + bias.view({-1, 1, 1}) : y;
  }

  if (x.is_cuda() && !bias.defined()) return convolve_by_cudnn(x, weight, options);

  // For a strided 1 x 1 convolution of fewer channels than a vector holds, oneDNN's weight gradient writes past its
  // workspace (github.com/uxlfoundation/oneDNN/issues/6035). Taking the pixels first is the same sum.
  constexpr int64_t kWidestVector = 16;
  if (x.is_cpu() && weight.size(2) == 1 && options.stride > 1 && options.padding == 0 && x.size(1) < kWidestVector) {
    const Tensor taken = x.slice(2, 0, {}, options.stride).slice(3, 0, {}, options.stride);
    return at::conv2d(taken, weight, bias, /*stride=*/1, /*padding=*/at::IntArrayRef{0}, /*dilation=*/1,
                      options.groups);
  }
  return at::conv2d(x, weight, bias, options.stride, options.padding, options.dilation, options.groups);
}

}  // namespace

ConvMethod conv_method(at::IntArrayRef input, at::IntArrayRef weight, const ConvOptions& options) {
  const int64_t in_channels = input[1];
  const int64_t out_channels = weight[0];
  const int64_t kernel = weight[2];

  const int64_t height = output_side(input[2], kernel, options);
  const int64_t width = output_side(input[3], kernel, options);

  if (height == 0 || width == 0 || kernel != weight[3] || in_channels != weight[1] * options.groups) {
    return ConvMethod::kLibTorch;  // LibTorch's error says what is wrong with the shapes.
  }
  if (options.upsampled) return ConvMethod::kWinograd;

  if (options.groups > 1) {
    const bool depthwise = options.groups == in_channels && out_channels == in_channels && options.dilation == 1;
    return depthwise && kernel <= cpu::kLargestDepthwiseKernel ? ConvMethod::kDepthwise : ConvMethod::kLibTorch;
  }

  const bool has_scheme = kernel == 3 && options.padding == options.dilation &&
                          (options.stride == 1 || (options.stride == 2 && options.dilation == 1));
  if (has_scheme && winograd_is_cheaper(height, width, in_channels, out_channels, options)) {
    return ConvMethod::kWinograd;
  }
  return options.dilation == 1 || kernel == 1 ? ConvMethod::kDirect : ConvMethod::kLibTorch;
}

Tensor cpu_convolve(ConvMethod method, const Tensor& x, const Tensor& weight, const ConvOptions& options,
                    const ConvFinish& finish) {
  return CpuConvolution::apply(x, weight, if_defined(finish.bias), if_defined(finish.added),
                               ConvPlan{.method = method,
                                        .options = options,
                                        .has_bias = finish.bias.defined(),
                                        .has_added = finish.added.defined(),
                                        .relu = finish.relu});
}

Tensor convolve_signals(const Tensor& x, const Tensor& weight, const ConvOptions& options, const ConvFinish& finish) {
  const bool fits = x.size(1) == weight.size(1) && output_side(x.size(2), weight.size(2), options) > 0;
  if (!fits || options.groups != 1 || options.dilation != 1 || product_path(x) != ProductPath::kOurs) return {};

  const ConvPlan plan{.method = ConvMethod::kDirect,
                      .options = options,
                      .has_bias = finish.bias.defined(),
                      .has_added = false,
                      .relu = finish.relu,
                      .one_row = true};
  return CpuConvolution::apply(x.unsqueeze(2), weight.unsqueeze(2), if_defined(finish.bias), if_defined(Tensor()), plan)
      .squeeze(2);
}

Tensor convolve_transposed(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options,
                           int64_t output_padding) {
  const bool fits = x.size(1) == weight.size(0) && output_padding < options.stride;
  if (!fits || options.groups != 1 || options.dilation != 1 || product_path(x) != ProductPath::kOurs) return {};

  const auto grown = [&](int64_t side) {
    return (side - 1) * options.stride - 2 * options.padding + weight.size(2) + output_padding;
  };
  const cpu::MapShape result{x.size(0), grown(x.size(2)), grown(x.size(3)), weight.size(1)};
  const ConvMethod method =
      conv_method({result.images, result.channels, result.height, result.width}, weight.sizes(), options);
  if (method == ConvMethod::kLibTorch || result.height <= 0 || result.width <= 0) return {};

  const ConvPlan plan{.method = method, .options = options, .has_bias = bias.defined()};
  return CpuTransposedConvolution::apply(x, weight, if_defined(bias), plan, result);
}

Tensor plain_convolve(const Tensor& x, const Tensor& weight, const ConvOptions& options, const ConvFinish& finish) {
  if (has_depthwise_kernel(x, weight, options) && kernel_or_twin(Kernel::kDepthwise, x) == Backend::kKernel) {
    Tensor y = depthwise_conv(x, weight, finish.bias, options.stride, Backend::kKernel);
    if (finish.added.defined()) y = y + finish.added;
    return finish.relu ? y.relu() : y;
  }

  if (finish.relu) {
    const Tensor y = aten_convolution(x, weight, /*bias=*/{}, options);
    return bias_relu(y, finish.added, finish.bias, column_backend_for(Kernel::kBiasAct, y));
  }

  // cuDNN adds no bias, so ATen would take a separate pass for it anyway. Our kernel takes that pass instead.
  const bool by_kernel = finish.bias.defined() && kernel_or_twin(Kernel::kBiasAct, x) == Backend::kKernel;

  Tensor y = aten_convolution(x, weight, by_kernel ? Tensor() : finish.bias, options);
  if (by_kernel) {
    y = bias_act(y.permute({0, 2, 3, 1}), finish.bias.type_as(y), Activation::kNone, /*dropout=*/{}, Backend::kKernel)
            .permute({0, 3, 1, 2});
  }

  return finish.added.defined() ? y + finish.added : y;
}

Tensor convolve(const Tensor& x, const Tensor& weight, const ConvOptions& options, const ConvFinish& finish) {
  const ConvMethod method = x.is_cpu() ? conv_method(x.sizes(), weight.sizes(), options) : ConvMethod::kLibTorch;
  const ProductPath path = product_path(x, /*by_winograd=*/method == ConvMethod::kWinograd);
  if (method == ConvMethod::kLibTorch || path == ProductPath::kLibTorch) {
    return plain_convolve(x, weight, options, finish);
  }

  // Winograd's transforms convert the maps from and to bfloat16 as they go, so these need no float32 copy.
  const bool keeps_bfloat16 = path == ProductPath::kOursWidened && method == ConvMethod::kWinograd;
  const auto map = [&](const Tensor& given) {
    return keeps_bfloat16 && given.defined() ? given.to(at::kBFloat16) : operand(given, path);
  };

  const ConvFinish converted{.bias = operand(finish.bias, path), .added = map(finish.added), .relu = finish.relu};
  return product_result(cpu_convolve(method, map(x), operand(weight, path), options, converted), path);
}

}  // namespace lockstep
