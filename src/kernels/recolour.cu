// The CUDA kernel of `recolour`. One block takes one image. A change of contrast needs the image's mean grey after all
// earlier steps, so the steps are cut into runs there. Each run is one pass over the pixels, which also sums their
// greys.
#include "kernels/packs.cuh"

namespace lockstep::kernels {
namespace {

constexpr int kRecolourThreads = 512;
constexpr int kBlends = 6;
constexpr int kBlendsBeforeHue = 3;

struct Colour {
  float lane[3];
};

__device__ float grey_of(const Colour& c) { return 0.2989F * c.lane[0] + 0.587F * c.lane[1] + 0.114F * c.lane[2]; }
__device__ float clamp_to_unit(float value) { return fminf(fmaxf(value, 0), 1); }

__device__ Colour times_matrix(const Colour& row, const float* matrix) {
  Colour out{};
  for (int i = 0; i < 9; ++i) out.lane[i % 3] += row.lane[i / 3] * matrix[i];
  return out;
}

/// Converts a colour to amounts of stain, scales and shifts those, and converts them back.
__device__ Colour restained(Colour colour, const Recolour& batch, const float* numbers) {
  constexpr float kDarkest = 1e-6F;
  for (float& value : colour.lane) value = logf(fmaxf(value, kDarkest));

  Colour amounts = times_matrix(colour, batch.to_stains);
  for (int k = 0; k < 3; ++k) amounts.lane[k] = amounts.lane[k] * (1 + numbers[k]) + numbers[3 + k];

  colour = times_matrix(amounts, batch.to_colours);
  for (float& value : colour.lane) value = fminf(expf(value), 1);
  return colour;
}

__device__ Colour with_turned_hue(Colour colour, float turns) {
  const float red = colour.lane[0];
  const float green = colour.lane[1];
  const float blue = colour.lane[2];
  const float value = fmaxf(red, fmaxf(green, blue));
  const float chroma = value - fminf(red, fminf(green, blue));
  const float unit = fmaxf(chroma, 1e-12F);

  // This is HSV's hue, in sixths of the circle.
  float sixths = 4 + (red - green) / unit;
  if (value == green) sixths = 2 + (blue - red) / unit;
  if (value == red) sixths = (green - blue) / unit;

  // Turn the hue and convert back to RGB, for which the three channels take the offsets 5, 3 and 1.
  for (int k = 0; k < 3; ++k) {
    const float turned = sixths + 6 * turns + static_cast<float>(5 - 2 * k);
    const float place = turned - 6 * floorf(turned / 6);
    colour.lane[k] = value - chroma * clamp_to_unit(fminf(place, 4 - place));
  }
  return colour;
}

/// The steps of one image. Step -1 changes the stains, and steps 0 to 5 are the blends. The hue is turned after step 2.
struct ColourSteps {
  const Recolour& batch;
  int64_t offset;

  __device__ int count() const { return batch.blends != nullptr ? kBlends : 0; }
  __device__ const float* shares(int step) const { return batch.blends + offset + 3 * step; }

  __device__ Colour apply(int step, Colour colour, float mean_grey) const {
    if (step < 0) {
      const bool wanted = batch.stains != nullptr && batch.stains[offset + 6] > 0;
      return wanted ? restained(colour, batch, batch.stains + offset) : colour;
    }

    const float plain = shares(step)[1] * mean_grey + shares(step)[2] * grey_of(colour);
    for (float& value : colour.lane) value = clamp_to_unit(plain + shares(step)[0] * value);
    return step + 1 == kBlendsBeforeHue ? with_turned_hue(colour, batch.hue[offset]) : colour;
  }
};

__global__ void __launch_bounds__(kRecolourThreads) recolour_each_image(Recolour batch) {
  const ColourSteps steps{batch, blockIdx.x * batch.stride};
  const int64_t start = int64_t{blockIdx.x} * 3 * batch.pixels;
  const float* in = batch.images + start;
  float* out = batch.out + start;

  // Each turn of this loop runs the steps from `first` up to `end`, which is the next step that needs the mean grey.
  float mean_grey = 0;
  for (int first = -1, end = 0; first < steps.count(); first = end++, in = out) {
    while (end < steps.count() && steps.shares(end)[1] == 0) ++end;
    float greys = 0;
    for (int i = threadIdx.x; i < batch.pixels; i += kRecolourThreads) {
      Colour colour{{in[i], in[batch.pixels + i], in[2 * batch.pixels + i]}};
      for (int step = first; step < end; ++step) colour = steps.apply(step, colour, mean_grey);
      for (int k = 0; k < 3; ++k) out[k * batch.pixels + i] = colour.lane[k];
      greys += grey_of(colour);
    }

    mean_grey = block_sum<kRecolourThreads>(greys) / static_cast<float>(batch.pixels);
  }
}

}  // namespace

void recolour(const Recolour& batch, void* stream) {
  launch<recolour_each_image>(dim3(batch.count), kRecolourThreads, stream, batch);
}

}  // namespace lockstep::kernels
