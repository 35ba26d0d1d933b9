// The CUDA kernels of `real_layers` and `masked_spectrum`.
#include "kernels/column_sums.cuh"

namespace lockstep::kernels {
namespace {

using Complex = Pack<float, 2>;

/// One thread converts one complex weight, which is the block [real, imaginary; -imaginary, real] of the real matrix.
/// The first threads also convert the biases. blockIdx.y is the layer.
template <bool kBackward>
__global__ void convert_complex_layers(ComplexLayer first, ComplexLayer second) {
  const ComplexLayer layer = blockIdx.y == 0 ? first : second;
  const int biases = layer.groups * layer.width;
  const int i = thread_number();
  const int row = i / layer.width;
  if (row >= biases) return;

  // The places of the two rows of the block and of the offset, in one copy of the real layer.
  const auto upper = [&](int copy) {
    return reinterpret_cast<Complex*>(layer.matrix) + (int64_t{copy} * 2 * biases + row) * layer.width + i;
  };
  const auto lower = [&](int copy) { return upper(copy) + layer.width; };
  const auto offset = [&](int copy) { return reinterpret_cast<Complex*>(layer.offset) + copy * biases + i; };

  float* weight = layer.weight + row / layer.width * layer.group_stride + row % layer.width * layer.in_stride +
                  i % layer.width * layer.out_stride;
  const bool has_bias = i < biases;

  if (!kBackward) {
    const Complex value{{weight[0], weight[layer.part_stride]}};
    const Complex bias = has_bias ? Complex{{layer.bias[i], layer.bias[biases + i]}} : Complex{};
    for (int copy = 0; copy < layer.copies; ++copy) {
      *upper(copy) = value;
      *lower(copy) = {{-value.lane[1], value.lane[0]}};
      if (has_bias) *offset(copy) = bias;
    }
    return;
  }

  Complex dweight{}, dbias{};
#pragma unroll 8
  for (int copy = 0; copy < layer.copies; ++copy) {
    const Complex above = *upper(copy), below = *lower(copy), of_bias = has_bias ? *offset(copy) : Complex{};
    dweight.lane[0] += above.lane[0] + below.lane[1];
    dweight.lane[1] += above.lane[1] - below.lane[0];
    for (int part = 0; part < 2; ++part) dbias.lane[part] += of_bias.lane[part];
  }
  for (int part = 0; part < 2; ++part) {
    weight[part * layer.part_stride] = dweight.lane[part];
    if (has_bias) layer.bias[part * biases + i] = dbias.lane[part];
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

  const int64_t column = int64_t{tiling.image()} * tiling.packs + tiling.pack();
  const Complex offset = tiling.active() ? read(a.offset, column) : Complex{};

  // The spectrum has the groups side by side, where the mask has one after the other.
  const auto in_spectrum = [&](int row) {
    return (row - tiling.image() * tiling.rows) * a.groups * tiling.packs + column;
  };
  struct Inputs {
    Complex spectrum, mask, dout;
  };
  const auto load = [&](int row) {
    return Inputs{read(a.spectrum, in_spectrum(row)), read(a.mask, tiling.index(row)),
                  kBackward ? read(a.dout, in_spectrum(row)) : Complex{}};
  };

  TwoSums thread_sums[2] = {};
  tiling.each_row(load, [&](int row, const Inputs& in) {
    Complex mask;
    for (int k = 0; k < 2; ++k) mask.lane[k] = softshrink(in.mask.lane[k] + offset.lane[k], a.threshold);
    if (!kBackward) {
      write(a.out, in_spectrum(row), times(in.spectrum, mask));
      return;
    }

    Complex dmask = times(in.dout, conjugate(in.spectrum));
    for (int k = 0; k < 2; ++k) {
      if (mask.lane[k] == 0) dmask.lane[k] = 0;
      thread_sums[k].values[0] += dmask.lane[k];
    }
    write(a.dmask, tiling.index(row), dmask);
    write(a.dspectrum, in_spectrum(row), times(in.dout, conjugate(mask)));
  });

  TwoSums total;
  if (kBackward && sum_columns(tiling, thread_sums, total) && tiling.own_channel() >= 0) {
    a.doffset[int64_t{tiling.image()} * a.width + tiling.own_channel()] = total.values[0];
  }
}

}  // namespace

void complex_layers(const ComplexLayer& first, const ComplexLayer& second, bool backward, void* stream) {
  const dim3 grid(divided_up(first.groups * first.width * first.width, kThreads), 2);
  if (backward) {
    launch<convert_complex_layers</*kBackward=*/true>>(grid, kThreads, stream, first, second);
  } else {
    launch<convert_complex_layers</*kBackward=*/false>>(grid, kThreads, stream, first, second);
  }
}

void mask_spectrum(const SpectrumMask& arguments, void* stream) {
  const bool backward = arguments.dout != nullptr;
  const Tiling tiling({Element::kFloat32, arguments.groups, arguments.count, arguments.width}, /*lanes=*/2,
                      backward ? Sweep::kSums : Sweep::kMaps);
  if (backward) {
    launch<apply_spectrum_mask</*kBackward=*/true>>(tiling.grid(), kThreads, stream, tiling, arguments);
  } else {
    launch<apply_spectrum_mask</*kBackward=*/false>>(tiling.grid(), kThreads, stream, tiling, arguments);
  }
}

}  // namespace lockstep::kernels
