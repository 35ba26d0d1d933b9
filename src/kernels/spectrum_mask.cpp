#include "kernels/spectrum_mask.h"

#include <torch/csrc/autograd/custom_function.h>

namespace lockstep {
namespace {

struct FusedRealLayer : torch::autograd::Function<FusedRealLayer> {
  /// Writes `real` from the complex layer. With `backward`, all are gradients and the direction is reversed.
  static void convert(const Tensor& weight, const Tensor& bias, const RealLayer& real, bool backward) {
    kernels::complex_layer({.groups = static_cast<int>(bias.size(1)),
                            .width = static_cast<int>(bias.size(2)),
                            .weight = weight.data_ptr<float>(),
                            .bias = bias.data_ptr<float>(),
                            .part_stride = weight.stride(0),
                            .group_stride = weight.stride(1),
                            .in_stride = weight.stride(2),
                            .out_stride = weight.stride(3),
                            .matrix = real.matrix.data_ptr<float>(),
                            .offset = real.offset.data_ptr<float>()},
                           backward, stream_of(weight));
  }

  static torch::autograd::variable_list forward(torch::autograd::AutogradContext* context, const Tensor& weight,
                                                const Tensor& bias) {
    const int64_t groups = bias.size(1);
    const int64_t width = 2 * bias.size(2);
    const RealLayer real{bias.new_empty({groups, width, width}), bias.new_empty({groups, width})};
    convert(weight, bias.contiguous(), real, /*backward=*/false);

    context->save_for_backward({weight, bias});
    return {real.matrix, real.offset};
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& gradients) {
    const RealLayer real{gradients[0].contiguous(), gradients[1].contiguous()};
    const auto saved = context->get_saved_variables();

    const Tensor dweight = at::empty_like(saved[0]);
    const Tensor dbias = saved[1].new_empty(saved[1].sizes());
    convert(dweight, dbias, real, /*backward=*/true);
    return {dweight, dbias};
  }
};

struct FusedSpectrumMask : torch::autograd::Function<FusedSpectrumMask> {
  /// `saved` holds the spectrum, the mask and the offset.
  static kernels::SpectrumMask describe(const std::vector<Tensor>& saved, double threshold) {
    return {.groups = saved[1].size(0),
            .count = saved[1].size(1),
            .width = static_cast<int>(saved[1].size(2)),
            .spectrum = saved[0].const_data_ptr<float>(),
            .mask = saved[1].const_data_ptr<float>(),
            .offset = saved[2].const_data_ptr<float>(),
            .threshold = static_cast<float>(threshold)};
  }

  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& spectrum, const Tensor& mask,
                        const Tensor& offset, double threshold) {
    const std::vector saved{packed(spectrum), packed(mask), packed(offset)};
    Tensor product = at::empty_like(saved[0]);

    kernels::SpectrumMask arguments = describe(saved, threshold);
    arguments.out = product.data_ptr<float>();
    kernels::mask_spectrum(arguments, stream_of(product));

    context->save_for_backward(saved);
    context->saved_data["threshold"] = threshold;
    return product;
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& gradients) {
    const auto saved = context->get_saved_variables();
    const Tensor dout = packed(gradients[0]);
    const Tensor dspectrum = at::empty_like(saved[0]);
    const Tensor dmask = at::empty_like(saved[1]);
    const Tensor doffset = at::empty_like(saved[2]);

    kernels::SpectrumMask arguments = describe(saved, context->saved_data["threshold"].toDouble());
    arguments.dout = dout.const_data_ptr<float>();
    arguments.dspectrum = dspectrum.data_ptr<float>();
    arguments.dmask = dmask.data_ptr<float>();
    arguments.doffset = doffset.data_ptr<float>();
    kernels::mask_spectrum(arguments, stream_of(dout));
    return {dspectrum, dmask, doffset, {}};
  }
};

}  // namespace

RealLayer real_layer(const Tensor& weight, const Tensor& bias, Backend backend) {
  if (backend == Backend::kKernel) {
    const auto both = FusedRealLayer::apply(weight, bias);
    return {both[0], both[1]};
  }

  // Each complex weight becomes the block [real, imaginary; -imaginary, real] of the real matrix.
  const int64_t groups = bias.size(1);
  const int64_t width = 2 * bias.size(2);
  const std::vector<Tensor> parts = weight.unbind();
  const Tensor matrix = at::stack({at::stack(parts, 3), at::stack({-parts[1], parts[0]}, 3)}, 2);
  return {matrix.reshape({groups, width, width}), bias.permute({1, 2, 0}).reshape({groups, width})};
}

Tensor masked_spectrum(const Tensor& spectrum, const Tensor& mask, const Tensor& offset, double threshold,
                       Backend backend) {
  if (backend == Backend::kKernel) return FusedSpectrumMask::apply(spectrum, mask, offset, threshold);

  const auto as_complex = [](const Tensor& pairs) { return at::view_as_complex(pairs.reshape({-1, 2})); };
  const Tensor shrunk = at::softshrink(offset.defined() ? mask + offset.unsqueeze(1) : mask, threshold);
  return at::view_as_real(as_complex(spectrum) * as_complex(shrunk.transpose(0, 1))).view_as(spectrum);
}

}  // namespace lockstep
