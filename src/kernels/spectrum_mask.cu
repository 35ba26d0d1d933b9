#include "kernels/column_sums.cuh"

namespace lockstep::kernels {
namespace {

using Complex = Pack<float, 2>;

/// A thread a complex weight, which is the block [real, imaginary; -imaginary, real] of the real matrix.
__global__ void convert_complex_layer(ComplexLayer layer, bool backward) {
  const int64_t biases = int64_t{layer.groups} * layer.width, i = thread_number(), row = i / layer.width;
  if (row >= biases) return;
  float* upper = layer.matrix + 2 * (i + row * layer.width);
  float* lower = upper + 2 * layer.width;
  const int64_t place =
      row / layer.width * layer.group_stride + row % layer.width * layer.in_stride + i % layer.width * layer.out_stride;
  float &real = layer.weight[place], &imaginary = layer.weight[place + layer.part_stride];
  if (backward) {
    real = upper[0] + lower[1];
    imaginary = upper[1] - lower[0];
  } else {
    upper[0] = lower[1] = real;
    upper[1] = imaginary;
    lower[0] = -imaginary;
  }

  for (int part = 0; part < 2 && i < biases; ++part) {
    float &bias = layer.bias[part * biases + i], &offset = layer.offset[2 * i + part];
    (backward ? bias : offset) = backward ? offset : bias;
  }
}

__device__ Complex times(const Complex& a, const Complex& b) {
  return {{a.lane[0] * b.lane[0] - a.lane[1] * b.lane[1], a.lane[0] * b.lane[1] + a.lane[1] * b.lane[0]}};
}

__device__ Complex conjugate(const Complex& a) { return {{a.lane[0], -a.lane[1]}}; }

/// A NaN passes.
__device__ float shrunk(float value, float threshold) { return value - fminf(fmaxf(value, -threshold), threshold); }

/// The groups are the tiling's images.
template <bool kBackward>
__global__ void __launch_bounds__(kThreads) apply_spectrum_mask(Tiling tiling, SpectrumMask a) {
  const auto read = [](const float* from, int64_t i) { return reinterpret_cast<const Complex*>(from)[i]; };
  const auto write = [](float* to, int64_t i, const Complex& value) { reinterpret_cast<Complex*>(to)[i] = value; };
  const int64_t column = tiling.image() * tiling.packs + tiling.pack();
  const Complex offset = tiling.active() ? read(a.offset, column) : Complex{};

  TwoSums mine[2] = {};
  int64_t row = tiling.part() * tiling.height + tiling.row();
  for (int64_t i = tiling.begin(), end = tiling.end(); i < end; i += tiling.stride()) {
    const int64_t place = row * a.groups * tiling.packs + column;
    row += tiling.parts * tiling.height;
    const Complex spectrum = read(a.spectrum, place);
    Complex mask = read(a.mask, i);
    for (int k = 0; k < 2; ++k) mask.lane[k] = shrunk(mask.lane[k] + offset.lane[k], a.threshold);
    if (!kBackward) {
      write(a.out, place, times(spectrum, mask));
      continue;
    }

    const Complex dout = read(a.dout, place);
    Complex dmask = times(dout, conjugate(spectrum));
    for (int k = 0; k < 2; ++k) {
      if (mask.lane[k] == 0) dmask.lane[k] = 0;
      mine[k].values[0] += dmask.lane[k];
    }
    write(a.dmask, i, dmask);
    write(a.dspectrum, place, times(dout, conjugate(mask)));
  }

  TwoSums total;
  if (kBackward && sum_columns(tiling, mine, total) && tiling.own_channel() >= 0)
    a.doffset[tiling.image() * a.width + tiling.own_channel()] = total.values[0];
}

}  // namespace

void complex_layer(const ComplexLayer& layer, bool backward, void* stream) {
  launch<convert_complex_layer>(blocks_for(int64_t{layer.groups} * layer.width * layer.width), kThreads, stream, layer,
                                backward);
}

void mask_spectrum(const SpectrumMask& arguments, void* stream) {
  const bool backward = arguments.dout != nullptr;
  const Tiling tiling({Element::kFloat32, arguments.groups, arguments.count, arguments.width}, 2,
                      backward ? kSummingBlocks : kStreamingBlocks);
  if (backward) {
    launch<apply_spectrum_mask<true>>(tiling.grid(), kThreads, stream, tiling, arguments);
  } else {
    launch<apply_spectrum_mask<false>>(tiling.grid(), kThreads, stream, tiling, arguments);
  }
}

}  // namespace lockstep::kernels
