#include "kernels/upsampled_conv.h"

namespace lockstep {

// Each input pixel stands for 2 x 2, so along an axis it reaches four outputs, by the taps w2, w1 + w2, w0 + w1 and w0.
Tensor upsampled_conv(const Tensor& x, const Tensor& weight) {
  Tensor wide;
  {
    const c10::impl::ExcludeDispatchKeyGuard full_precision(c10::autocast_dispatch_keyset);
    const Tensor places = at::arange(4, weight.options()).unsqueeze(1) + at::arange(3, weight.options());
    const Tensor taps = ((places - 2.5).abs() < 1).type_as(weight);
    wide = at::kron(taps, taps)
               .expand({weight.size(1), 16, 9})
               .bmm(weight.permute({1, 2, 3, 0}).flatten(1, 2).contiguous());
  }
  return at::conv_transpose2d(x, wide.unflatten(1, {4, 4}).permute({0, 3, 1, 2}), {}, /*stride=*/2, /*padding=*/1);
}

}  // namespace lockstep
