#include "kernels/cudnn_convolution.h"

#include "kernels/side_gradients.h"
#include "kernels/weight_copies.h"

namespace lockstep {

Tensor convolve_by_cudnn(const Tensor& x, const Tensor& weight, const ConvOptions& options, bool transposed) {
  const LayerInputs layer{as_in_products(x), as_in_products(weight)};
  const Tensor constant = layer.weight.detach();
  const auto both_axes = [](int64_t value) { return std::array{value, value}; };
  const Tensor y =
      at::convolution(layer.x, constant, /*bias=*/{}, both_axes(options.stride), both_axes(options.padding),
                      both_axes(options.dilation), transposed, /*output_padding=*/{0, 0}, options.groups);

  const auto gradients = [=](const Tensor& dy, const Tensor& input, std::array<bool, 2>) {
    const auto [dx, dweight, dbias] = at::convolution_backward(
        dy, input, constant, /*bias_sizes=*/{}, both_axes(options.stride), both_axes(options.padding),
        both_axes(options.dilation), transposed, /*output_padding=*/{0, 0}, options.groups, {false, true, false});
    return std::array{dweight, dbias};
  };
  return with_side_gradients(y, layer, y.suggest_memory_format(), gradients);
}

}  // namespace lockstep
