#include "kernels/depthwise.h"

#include <torch/csrc/autograd/custom_function.h>

#include "kernels/bias_act.h"
#include "kernels/saved_value.h"
#include "kernels/side_gradients.h"
#include "kernels/weight_copies.h"

namespace lockstep {
namespace {

/// The convolution with constant weights. `with_side_gradients` gives those their gradients.
struct FusedDepthwise : torch::autograd::Function<FusedDepthwise> {
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& x, const Tensor& weight,
                        const std::optional<Tensor>& bias, const kernels::Depthwise& conv) {
    Tensor y = new_map_like(x, conv.out);
    kernels::depthwise_forward(conv,
                               {.source = x.data_ptr(),
                                .weight = weight.data_ptr(),
                                .bias = bias ? bias->data_ptr() : nullptr,
                                .result = y.data_ptr()},
                               stream_of(x));

    context->save_for_backward({weight});
    save_value(context, conv);
    return y;
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& gradients) {
    const auto& conv = saved_value<kernels::Depthwise>(context);
    const Tensor weight = context->get_saved_variables()[0];
    const Tensor dy = packed(gradients[0], at::MemoryFormat::ChannelsLast);

    const Tensor dx = new_map_like(dy, conv.in);
    kernels::depthwise_input_gradient(
        conv, {.source = dy.data_ptr(), .weight = weight.data_ptr(), .bias = nullptr, .result = dx.data_ptr()},
        stream_of(dy));
    return {dx, {}, {}, {}};
  }
};

std::array<Tensor, 2> depthwise_parameter_gradients(const kernels::Depthwise& conv, const Tensor& dy, const Tensor& x) {
  const int parts = kernels::depthwise_parts(conv);
  const int64_t weights = int64_t{conv.channels} * conv.side * conv.side;
  const Tensor part_sums = new_floats(dy, {parts, weights + conv.channels});
  kernels::depthwise_weight_gradient(
      conv, {.x = x.data_ptr(), .dy = dy.data_ptr(), .parts = parts, .part_sums = part_sums.data_ptr<float>()},
      stream_of(dy));

  const Tensor sums = sum_of_rows(part_sums, dy.scalar_type());
  return {sums.slice(0, 0, weights).view({conv.channels, 1, conv.side, conv.side}), sums.slice(0, weights)};
}

}  // namespace

bool has_depthwise_kernel(const Tensor& x, const Tensor& weight, const ConvOptions& options) {
  const int64_t channels = x.size(1);
  const int64_t side = weight.size(2);
  const bool is_depthwise = options.groups == channels && weight.sizes() == at::IntArrayRef{channels, 1, side, side};
  const bool keeps_size = options.padding == side / 2 && options.dilation == 1 && !options.upsampled;
  const bool fits_indices = x.numel() / kernels::Depthwise::kLanes < std::numeric_limits<int>::max() / 2;
  return is_depthwise && keeps_size && fits_indices && kernels::Depthwise::has_kernel(channels, side, options.stride);
}

Tensor depthwise_conv(const Tensor& x, const Tensor& weight, const Tensor& bias, int64_t stride, Backend backend) {
  const int64_t side = weight.size(2);
  if (backend != Backend::kKernel) return at::conv2d(x, weight, bias, stride, side / 2, /*dilation=*/1, x.size(1));

  const LayerInputs layer{packed(as_in_products(x), at::MemoryFormat::ChannelsLast), as_in_products(weight),
                          as_in_products(bias)};
  const auto constant = [&](const Tensor& parameter) {
    TORCH_CHECK(parameter.dtype() == layer.x.dtype(), "a convolution's weights must have the type of its input");
    return parameter.detach().contiguous();
  };
  const auto sides_at = [&](int64_t step) {
    return kernels::MapSides{static_cast<int>((x.size(2) - 1) / step + 1),
                             static_cast<int>((x.size(3) - 1) / step + 1)};
  };
  const kernels::Depthwise conv{.element = element_of(layer.x),
                                .images = x.size(0),
                                .channels = static_cast<int>(x.size(1)),
                                .side = static_cast<int>(side),
                                .stride = static_cast<int>(stride),
                                .in = sides_at(1),
                                .out = sides_at(stride)};

  const Tensor y = FusedDepthwise::apply(layer.x, constant(layer.weight),
                                         if_defined(bias.defined() ? constant(layer.bias) : bias), conv);
  return with_side_gradients(y, layer, at::MemoryFormat::ChannelsLast,
                             [conv](const Tensor& dy, const Tensor& input, std::array<bool, 2>) {
                               return depthwise_parameter_gradients(conv, dy, input);
                             });
}

}  // namespace lockstep
