#include "kernels/upsampled_conv.h"

#include <torch/csrc/autograd/custom_function.h>

#include "kernels/cudnn_convolution.h"
#include "kernels/weight_copies.h"

namespace lockstep {
namespace {

struct FusedUpsampledWeights : torch::autograd::Function<FusedUpsampledWeights> {
  /// Writes the 4 x 4 weights from the 3 x 3 ones. With `backward`, both are gradients and the direction is reversed.
  static void convert(const Tensor& narrow, const Tensor& wide, bool backward) {
    kernels::upsample_weights({.outs = static_cast<int>(narrow.size(0)),
                               .ins = static_cast<int>(narrow.size(1)),
                               .narrow = narrow.data_ptr<float>(),
                               .out_stride = narrow.stride(0),
                               .in_stride = narrow.stride(1),
                               .row_stride = narrow.stride(2),
                               .column_stride = narrow.stride(3),
                               .wide = any_floats(wide)},
                              backward, stream_of(wide));
  }

  static Tensor forward(torch::autograd::AutogradContext*, const Tensor& weight) {
    Tensor wide = at::empty({weight.size(1), weight.size(0), 4, 4}, weight.options().dtype(type_in_products(weight)),
                            at::MemoryFormat::ChannelsLast);
    convert(weight, wide, /*backward=*/false);
    return wide;
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext*,
                                                 const torch::autograd::variable_list& gradients) {
    const Tensor dwide = gradients[0].contiguous(at::MemoryFormat::ChannelsLast);
    const Tensor dweight = at::empty({dwide.size(1), dwide.size(0), 3, 3}, dwide.options().dtype(at::kFloat),
                                     at::MemoryFormat::ChannelsLast);
    convert(dweight, dwide, /*backward=*/true);
    return {dweight};
  }
};

}  // namespace

// Each input pixel stands for 2 x 2 upsampled ones, so along an axis it reaches four outputs, with the weights w2, w1 +
// w2, w0 + w1 and w0.
Tensor upsampled_weights(const Tensor& weight, Backend backend) {
  if (backend == Backend::kKernel) return FusedUpsampledWeights::apply(weight);

  const c10::impl::ExcludeDispatchKeyGuard full_precision(c10::autocast_dispatch_keyset);

  // `taps` is the [4, 3] matrix of those sums along one axis. Its Kronecker square does both axes.
  const Tensor places = at::arange(4, weight.options()).unsqueeze(1) + at::arange(3, weight.options());
  const Tensor taps = ((places - 2.5).abs() < 1).type_as(weight);
  const Tensor wide =
      at::kron(taps, taps).expand({weight.size(1), 16, 9}).bmm(weight.permute({1, 2, 3, 0}).flatten(1, 2).contiguous());
  return wide.unflatten(1, {4, 4}).permute({0, 3, 1, 2});
}

Tensor upsampled_conv(const Tensor& x, const Tensor& weight, Backend backend) {
  const Tensor wide = upsampled_weights(weight, backend);
  if (x.is_cuda()) return convolve_by_cudnn(x, wide, {.stride = 2, .padding = 1}, /*transposed=*/true);
  return at::conv_transpose2d(x, wide, /*bias=*/{}, /*stride=*/2, /*padding=*/1);
}

}  // namespace lockstep
