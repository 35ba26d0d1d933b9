#include "kernels/spectrum_mask.h"

#include <torch/csrc/autograd/custom_function.h>

namespace lockstep {
namespace {

struct FusedRealLayers : torch::autograd::Function<FusedRealLayers> {
  /// Writes `real` from `complex`, each of which holds a layer's two tensors and then the other's. With `backward`, all
  /// are gradients and the direction is reversed.
  static void convert(const std::vector<Tensor>& complex, const std::vector<Tensor>& real, bool backward) {
    const auto describe = [&](size_t first) -> kernels::ComplexLayer {
      const Tensor& weight = complex[first];
      return {.groups = static_cast<int>(weight.size(1)),
              .width = static_cast<int>(weight.size(2)),
              .copies = static_cast<int>(real[first].size(0) / weight.size(1)),
              .weight = weight.data_ptr<float>(),
              .bias = complex[first + 1].data_ptr<float>(),
              .part_stride = weight.stride(0),
              .group_stride = weight.stride(1),
              .in_stride = weight.stride(2),
              .out_stride = weight.stride(3),
              .matrix = real[first].data_ptr<float>(),
              .offset = real[first + 1].data_ptr<float>()};
    };
    kernels::complex_layers(describe(0), describe(2), backward, stream_of(complex[0]));
  }

  static torch::autograd::variable_list forward(torch::autograd::AutogradContext* context, const Tensor& weight,
                                                const Tensor& bias, const Tensor& second_weight,
                                                const Tensor& second_bias, int64_t copies) {
    const int64_t groups = copies * bias.size(1);
    const int64_t width = 2 * bias.size(2);
    const std::vector complex{weight, bias.contiguous(), second_weight, second_bias.contiguous()};
    std::vector real{bias.new_empty({groups, width, width}), bias.new_empty({groups, width}),
                     bias.new_empty({groups, width, width}), bias.new_empty({groups, width})};
    convert(complex, real, /*backward=*/false);

    context->save_for_backward(complex);
    return real;
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 torch::autograd::variable_list dreal) {
    std::vector<Tensor> dcomplex = context->get_saved_variables();
    for (Tensor& gradient : dcomplex) gradient = at::empty_like(gradient);
    for (Tensor& gradient : dreal) gradient = gradient.contiguous();

    convert(dcomplex, dreal, /*backward=*/true);
    dcomplex.emplace_back();
    return dcomplex;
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

/// Each complex weight becomes the block [real, imaginary; -imaginary, real] of the real matrix.
RealLayer plain_real_layer(const ComplexLinear& layer, int64_t copies) {
  const int64_t groups = layer.bias.size(1);
  const int64_t width = 2 * layer.bias.size(2);
  const std::vector<Tensor> parts = layer.weight.unbind();
  const Tensor blocks = at::stack({at::stack(parts, 3), at::stack({-parts[1], parts[0]}, 3)}, 2);

  const Tensor matrix = blocks.reshape({groups, width, width});
  const Tensor offset = layer.bias.permute({1, 2, 0}).reshape({groups, width});
  return copies == 1 ? RealLayer{matrix, offset} : RealLayer{matrix.repeat({copies, 1, 1}), offset.repeat({copies, 1})};
}

}  // namespace

std::array<RealLayer, 2> real_layers(const std::array<ComplexLinear, 2>& layers, int64_t copies, Backend backend) {
  if (backend != Backend::kKernel) return {plain_real_layer(layers[0], copies), plain_real_layer(layers[1], copies)};

  const auto real = FusedRealLayers::apply(layers[0].weight, layers[0].bias, layers[1].weight, layers[1].bias, copies);
  return {RealLayer{real[0], real[1]}, RealLayer{real[2], real[3]}};
}

Tensor masked_spectrum(const Tensor& spectrum, const Tensor& mask, const Tensor& offset, double threshold,
                       Backend backend) {
  if (backend == Backend::kKernel) return FusedSpectrumMask::apply(spectrum, mask, offset, threshold);

  const auto as_complex = [](const Tensor& pairs) { return at::view_as_complex(pairs.reshape({-1, 2})); };
  const Tensor shrunk = at::softshrink(offset.defined() ? mask + offset.unsqueeze(1) : mask, threshold);
  return at::view_as_real(as_complex(spectrum) * as_complex(shrunk.transpose(0, 1))).view_as(spectrum);
}

}  // namespace lockstep
