// The CUDA kernel of `crop_images`.
#include "kernels/crop_geometry.h"
#include "kernels/kernels.h"
#include "kernels/launch.cuh"

namespace lockstep::kernels {
namespace {

constexpr int kCropThreads = 256;

/// One thread computes one output pixel, and blockIdx.x is the image.
__global__ void crop_pixels(const uint8_t* __restrict__ pixels, const Crop* __restrict__ crops, int height, int width,
                            CropOutput out) {
  const int pixel = blockIdx.y * kCropThreads + threadIdx.x;
  if (pixel >= height * width) return;

  const Crop crop = crops[blockIdx.x];
  const Taps rows(crop.y, pixel / width, height);
  const Taps columns(crop.x, pixel % width, width);
  const int channels = static_cast<int>(crop.channels);
  const int next_colour = channels == 3 ? 1 : 0;

  // Sum the source pixels under the filter. A grey image gives its one channel to all three colours.
  float sum[3] = {};
  for (int i = 0; i < rows.count; ++i) {
    const uint8_t* source = pixels + crop.offset + ((rows.first + i) * crop.width + columns.first) * channels;
    for (int j = 0; j < columns.count; ++j, source += channels) {
      const float weight = rows.weight(i) * columns.weight(j);
      for (int c = 0; c < 3; ++c) sum[c] += weight * source[c * next_colour];
    }
  }

  const int64_t first = (int64_t{blockIdx.x} * height * width + pixel) * 3;
  for (int c = 0; c < 3; ++c) {
    const float level = floorf(sum[c] + 0.5F);
    if (out.scale != nullptr) {
      static_cast<float*>(out.pixels)[first + c] = level * out.scale[c] + out.shift[c];
    } else {
      static_cast<uint8_t*>(out.pixels)[first + c] = static_cast<uint8_t>(level);
    }
  }
}

/// The same for floats, of which one thread computes all channels of a pixel in turn.
__global__ void crop_floats(const float* __restrict__ pixels, const Crop* __restrict__ crops, int height, int width,
                            CropOutput out) {
  const int pixel = blockIdx.y * kCropThreads + threadIdx.x;
  if (pixel >= height * width) return;

  const Crop crop = crops[blockIdx.x];
  const Taps rows(crop.y, pixel / width, height);
  const Taps columns(crop.x, pixel % width, width);
  float* result = static_cast<float*>(out.pixels) + (int64_t{blockIdx.x} * height * width + pixel) * out.channels;

  float sum = 0;
  for (int c = 0; c < out.channels; ++c) {
    // The later channels of a grey image repeat its first.
    if (c < crop.channels) sum = 0;
    for (int i = 0; c < crop.channels && i < rows.count; ++i) {
      const float* source = pixels + crop.offset + ((rows.first + i) * crop.width + columns.first) * crop.channels + c;
      for (int j = 0; j < columns.count; ++j) sum += rows.weight(i) * columns.weight(j) * source[j * crop.channels];
    }
    result[c] = out.scale != nullptr ? sum * out.scale[c] + out.shift[c] : sum;
  }
}

}  // namespace

void crop(CropInput in, const int64_t* crops, int64_t count, Canvas canvas, CropOutput out, void* stream) {
  const dim3 grid(count, (canvas.height * canvas.width + kCropThreads - 1) / kCropThreads);
  const auto* table = reinterpret_cast<const Crop*>(crops);
  const int height = static_cast<int>(canvas.height);
  const int width = static_cast<int>(canvas.width);

  if (in.holds_floats) {
    launch<crop_floats>(grid, kCropThreads, stream, static_cast<const float*>(in.pixels), table, height, width, out);
  } else {
    launch<crop_pixels>(grid, kCropThreads, stream, static_cast<const uint8_t*>(in.pixels), table, height, width, out);
  }
}

}  // namespace lockstep::kernels
