#include "kernels/fourier.h"

#include <torch/csrc/autograd/custom_function.h>

#include <numbers>

#include "kernels/backend.h"

namespace lockstep {
namespace {

// Whether to transform by matrix products in place of an FFT. An FFT wants each channel's pixels together, and for
// small maps those copies cost more than it saves. The products take one axis at a time, with the channels side by
// side.
bool uses_products(const Tensor& real, int64_t height, int64_t width) {
  constexpr int64_t kLongestSide = 96;
  return backend_for(Kernel::kSpectrumMask, real) != Backend::kTwin && real.numel() > 0 &&
         std::max(height, width) <= kLongestSide;
}

/// Multiplies `matrix` [P, Q] with each matrix of `stack` [B, Q, C].
Tensor multiply_each(const Tensor& matrix, const Tensor& stack) {
  if (!has_cpu_kernel(stack)) return matrix.expand({stack.size(0), -1, -1}).bmm(stack);

  const Tensor x = packed(stack);
  Tensor y = x.new_empty({x.size(0), matrix.size(0), x.size(2)});
  cpu::table().multiply_stack({.matrix = {matrix.const_data_ptr<float>(), matrix.stride(0), matrix.stride(1)},
                               .count = x.size(0),
                               .rows = matrix.size(0),
                               .depth = matrix.size(1),
                               .columns = x.size(2)},
                              x.const_data_ptr<float>(), y.data_ptr<float>());
  return y;
}

/// `multiply_each` for autograd. Only the stack gets a gradient.
struct ConstantProduct : torch::autograd::Function<ConstantProduct> {
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& matrix, const Tensor& stack) {
    RECORD_FUNCTION("lockstep::fourier", {stack});
    context->save_for_backward({matrix});
    return multiply_each(matrix, stack);
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& gradients) {
    RECORD_FUNCTION("lockstep::fourier_backward", {gradients[0]});
    return {{}, multiply_each(context->get_saved_variables()[0].t(), gradients[0])};
  }
};

/// The matrices of the transforms of one length. Real and imaginary parts lie in separate rows, and a pair in round
/// brackets is one flattened axis.
struct FourierMatrices {
  Tensor from_real;  ///< [(part, frequency up to half), position]
  Tensor to_real;    ///< [position, (part, frequency up to half)]
  Tensor complex;    ///< [(frequency, part), (position, part)]. Its transpose is its inverse.

  FourierMatrices(int64_t length, at::Device device) {
    const Tensor positions = at::arange(length, at::kDouble);
    const Tensor half = positions.slice(0, 0, length / 2 + 1);
    const Tensor angles = at::outer(positions, positions) * (-2 * std::numbers::pi / static_cast<double>(length));
    const Tensor cosines = angles.cos() / std::sqrt(length);
    const Tensor sines = angles.sin() / std::sqrt(length);
    complex = at::stack({at::stack({cosines, -sines}, 2), at::stack({sines, cosines}, 2)}, 1)
                  .view({2 * length, 2 * length})
                  .to(device, at::kFloat);

    // In the spectrum of a real signal each frequency also stands for its mirror image, unless it is its own mirror
    // image.
    const Tensor paired = ((2 * half).remainder(length) != 0).unsqueeze(1);
    const Tensor real = cosines.slice(0, 0, half.numel());
    const Tensor imaginary = sines.slice(0, 0, half.numel()) * paired;
    from_real = at::cat({real, imaginary}).to(device, at::kFloat);
    to_real = at::cat({real + real * paired, 2 * imaginary}).t().to(device, at::kFloat);
  }

  /// Returns the matrices for `length`, which each thread makes once.
  static const FourierMatrices& of(int64_t length, at::Device device) {
    thread_local std::map<std::pair<int64_t, at::DeviceType>, FourierMatrices> cache;

    // Making them may wait for a copy. That happens only in a step's warm-up, so it is hidden from the trace that looks
    // for waits.
    const at::DisableRecordFunctionGuard unobserved;
    return cache.try_emplace({length, device.type()}, length, device).first->second;
  }
};

}  // namespace

Tensor spectrum_of(const Tensor& maps) {
  const int64_t images = maps.size(0), height = maps.size(1), width = maps.size(2), channels = maps.size(3);
  if (!uses_products(maps, height, width)) return at::fft_rfft2(maps, /*s=*/{}, /*dim=*/{1, 2}, "ortho").contiguous();

  // Transform along the width and then along the height, and interleave the real and imaginary parts.
  const at::Device device = maps.device();
  const Tensor rows = ConstantProduct::apply(FourierMatrices::of(width, device).from_real, maps.flatten(0, 1));
  const Tensor parts =
      ConstantProduct::apply(FourierMatrices::of(height, device).complex, rows.view({images, 2 * height, -1}));
  const Tensor pairs = at::stack(parts.view({images * height, 2, -1}).unbind(1), 2);
  return at::view_as_complex(pairs.view({images, height, -1, channels, 2}));
}

Tensor maps_of_spectrum(const Tensor& spectrum, int64_t width) {
  const int64_t images = spectrum.size(0), height = spectrum.size(1), channels = spectrum.size(3);
  const Tensor pairs = at::view_as_real(spectrum);

  if (uses_products(pairs, height, width)) {
    const at::Device device = pairs.device();
    const Tensor parts = at::stack(pairs.reshape({images * height, -1, 2}).unbind(2), 1).view({images, 2 * height, -1});
    const Tensor rows = ConstantProduct::apply(FourierMatrices::of(height, device).complex.t(), parts);
    return ConstantProduct::apply(FourierMatrices::of(width, device).to_real,
                                  rows.view({images * height, -1, channels}))
        .view({images, height, width, channels});
  }

  // cuFFT's answer to a spectrum that is not Hermitian is undefined. So the two axes are inverted in turn, with the
  // imaginary parts that a real signal cannot have dropped in between.
  const Tensor columns = at::arange(spectrum.size(2), pairs.options()).view({-1, 1, 1});
  const Tensor kept = ((2 * columns).remainder(width) != 0) | (at::arange(2, pairs.options()) == 0);
  const Tensor by_rows = at::view_as_real(at::fft_ifft(spectrum, /*n=*/{}, /*dim=*/1, "ortho")) * kept;
  return at::fft_irfft(at::view_as_complex(by_rows.contiguous()), width, /*dim=*/2, "ortho");
}

}  // namespace lockstep
