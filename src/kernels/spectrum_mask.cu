// The CUDA kernels of `real_layer` and `masked_spectrum`.
#include "kernels/column_sums.cuh"

namespace lockstep::kernels {
namespace {

using Complex = Pack<float, 2>;

/// One thread converts one complex weight, which is the block [real, imaginary; -imaginary, real] of the real matrix.
__global__ void convert_complex_layer(ComplexLayer layer, bool backward) {
  const int64_t biases = int64_t{layer.groups} * layer.width;
  const int64_t i = thread_number();
  const int64_t row = i / layer.width;
  if (row >= biases) return;

  float* upper = layer.matrix + 2 * (i + row * layer.width);
  float* lower = upper + 2 * layer.width;
  const int64_t spectrum_index =
      row / layer.width * layer.group_stride + row % layer.width * layer.in_stride + i % layer.width * layer.out_stride;
  float& real = layer.weight[spectrum_index];
  float& imaginary = layer.weight[spectrum_index + layer.part_stride];

  if (backward) {
    real = upper[0] + lower[1];
    imaginary = upper[1] - lower[0];
  } else {
    upper[0] = lower[1] = real;
    upper[1] = imaginary;
    lower[0] = -imaginary;
  }

  // The first threads also convert the biases.
  for (int part = 0; part < 2 && i < biases; ++part) {
    float& bias = layer.bias[part * biases + i];
    float& offset = layer.offset[2 * i + part];
    (backward ? bias : offset) = backward ? offset : bias;
  }
}

__device__ Complex times(const Complex& a, const Complex& b) {
  return {{a.lane[0] * b.lane[0] - a.lane[1] * b.lane[1], a.lane[0] * b.lane[1] + a.lane[1] * b.lane[0]}};
}

__device__ Complex conjugate(const Complex& a) { return {{a.lane[0], -a.lane[1]}}; }

/// Softshrink. A NaN passes through, so that the step is skipped.
__device__ float softshrink(float value, float threshold) { return value - fminf(fmaxf(value, -threshold), threshold); }

/// Multiplies the spectrum by the mask or, with `kBackward`, writes the gradients. The tiling's images are the groups.
template <bool kBackward>
__global__ void __launch_bounds__(kThreads) apply_spectrum_mask(Tiling tiling, SpectrumMask a) {
  const auto read = [](const float* from, int64_t i) { return reinterpret_cast<const Complex*>(from)[i]; };
  const auto write = [](float* to, int64_t i, const Complex& value) { reinterpret_cast<Complex*>(to)[i] = value; };

  const int64_t column = tiling.image() * tiling.packs + tiling.pack();
  const Complex offset = tiling.active() ? read(a.offset, column) : Complex{};

  TwoSums thread_sums[2] = {};
  int64_t row = tiling.part() * tiling.height + tiling.row();
  for (int64_t i = tiling.begin(), end = tiling.end(); i < end; i += tiling.stride()) {
    const int64_t spectrum_index = row * a.groups * tiling.packs + column;
    row += tiling.parts * tiling.height;

    const Complex spectrum = read(a.spectrum, spectrum_index);
    Complex mask = read(a.mask, i);
    for (int k = 0; k < 2; ++k) mask.lane[k] = softshrink(mask.lane[k] + offset.lane[k], a.threshold);
    if (!kBackward) {
      write(a.out, spectrum_index, times(spectrum, mask));
      continue;
    }

    const Complex dout = read(a.dout, spectrum_index);
    Complex dmask = times(dout, conjugate(spectrum));
    for (int k = 0; k < 2; ++k) {
      if (mask.lane[k] == 0) dmask.lane[k] = 0;
      thread_sums[k].values[0] += dmask.lane[k];
    }
    write(a.dmask, i, dmask);
    write(a.dspectrum, spectrum_index, times(dout, conjugate(mask)));
  }

  TwoSums total;
  if (kBackward && sum_columns(tiling, thread_sums, total) && tiling.own_channel() >= 0) {
    a.doffset[tiling.image() * a.width + tiling.own_channel()] = total.values[0];
  }
}

}  // namespace

void complex_layer(const ComplexLayer& layer, bool backward, void* stream) {
  launch<convert_complex_layer>(blocks_for(int64_t{layer.groups} * layer.width * layer.width), kThreads, stream, layer,
                                backward);
}

void mask_spectrum(const SpectrumMask& arguments, void* stream) {
  const bool backward = arguments.dout != nullptr;
  const Tiling tiling({Element::kFloat32, arguments.groups, arguments.count, arguments.width}, /*lanes=*/2,
                      backward ? kSummingBlocks : kStreamingBlocks);
  if (backward) {
    launch<apply_spectrum_mask</*kBackward=*/true>>(tiling.grid(), kThreads, stream, tiling, arguments);
  } else {
    launch<apply_spectrum_mask</*kBackward=*/false>>(tiling.grid(), kThreads, stream, tiling, arguments);
  }
}

}  // namespace lockstep::kernels
