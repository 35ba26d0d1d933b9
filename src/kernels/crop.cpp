#include "kernels/crop.h"

#include <ATen/Parallel.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "kernels/backend.h"

namespace lockstep {
namespace {

/// The filtered value of one output pixel, from the `taps` pixels of a line that start at `first`.
void filter_pixel(const float* first, const float* weights, int taps, int64_t channels, int64_t /*out_channels*/,
                  uint8_t* out) {
  using Lanes [[gnu::vector_size(16)]] = float;
  Lanes sum{0.5F, 0.5F, 0.5F, 0.5F};  // Starting from one half makes the cast round to the nearest.
  Lanes source{};
  for (int j = 0; j < taps; ++j) {
    std::memcpy(&source, first + j * channels, sizeof source);
    sum += weights[j] * source;
  }
  for (int c = 0; c < 3; ++c) out[c] = static_cast<uint8_t>(channels == 3 ? sum[c] : sum[0]);
}

void filter_pixel(const float* first, const float* weights, int taps, int64_t channels, int64_t out_channels,
                  float* out) {
  for (int64_t c = 0; c < channels; ++c) {
    float sum = 0;
    for (int j = 0; j < taps; ++j) sum += weights[j] * first[j * channels + c];
    out[c] = sum;
  }
  std::fill(out + channels, out + out_channels, out[0]);
}

template <class Value>
void crop_values(const Value* pixels, const Crop& crop, Canvas canvas, int64_t out_channels, Value* out) {
  const int height = static_cast<int>(canvas.height);
  const int width = static_cast<int>(canvas.width);
  const int64_t channels = crop.channels;
  const int64_t line_length = crop.x.length * channels;

  // Every output row has the same horizontal filter, so its weights are computed once. For each output column,
  // `columns` holds where its taps start in the line, and how many there are.
  std::vector<std::pair<int64_t, int>> columns(width);
  std::vector<float> weights;
  for (int x = 0; x < width; ++x) {
    const Taps taps(crop.x, x, width);
    columns[x] = {taps.count > 0 ? (taps.first - crop.x.start) * channels : 0, taps.count};  // Padding has no taps.
    for (int j = 0; j < taps.count; ++j) weights.push_back(taps.weight(j));
  }

  // The filter is separable: source rows are blended into one line, which is then filtered along its length.
  std::vector<float> line(line_length + 3);  // The margin lets the last pixel be loaded as four floats too.
  for (int y = 0; y < height; ++y) {
    const Taps rows(crop.y, y, height);
    std::ranges::fill(line, 0.0F);
    for (int i = 0; i < rows.count; ++i) {
      const Value* source = pixels + crop.offset + ((rows.first + i) * crop.width + crop.x.start) * channels;
      const float weight = rows.weight(i);
#pragma omp simd
      for (int64_t k = 0; k < line_length; ++k) line[k] += weight * static_cast<float>(source[k]);
    }

    const float* weight = weights.data();
    for (const auto& [first, taps] : columns) {
      filter_pixel(&line[first], weight, taps, channels, out_channels, out);
      weight += taps;
      out += out_channels;
    }
  }
}

}  // namespace

Tensor crop_table(std::span<const Crop> crops) {
  Tensor table = at::empty({std::ssize(crops), kCropFields}, at::kLong);
  std::memcpy(table.data_ptr(), crops.data(), crops.size_bytes());
  return table;
}

bool can_crop_on(at::Device device) { return device.is_cpu() || runs_kernel(Kernel::kCrop, device); }

void crop_image(const Tensor& pixels, const Crop& crop, const Tensor& batch, int64_t row) {
  const Canvas canvas{batch.size(1), batch.size(2)};
  const int64_t start = row * batch.stride(0);
  if (batch.is_floating_point()) {
    crop_values(pixels.const_data_ptr<float>(), crop, canvas, batch.size(3), batch.data_ptr<float>() + start);
  } else {
    crop_values(pixels.const_data_ptr<uint8_t>(), crop, canvas, /*out_channels=*/3, batch.data_ptr<uint8_t>() + start);
  }
}

Tensor fused_crop_images(const Tensor& pixels, const Tensor& table, Canvas canvas, const Normaliser* normalise,
                         int64_t channels) {
  const Normaliser given = normalise != nullptr ? *normalise : Normaliser{};
  const Tensor out = pixels.new_empty({table.size(0), canvas.height, canvas.width, channels},
                                      normalise != nullptr ? at::kFloat : pixels.scalar_type());
  kernels::crop({.pixels = pixels.const_data_ptr(), .holds_floats = pixels.is_floating_point()},
                table.const_data_ptr<int64_t>(), table.size(0), canvas,
                {.pixels = out.data_ptr(),
                 .scale = pointer_or_null<float>(given.scale),
                 .shift = pointer_or_null<float>(given.shift),
                 .channels = static_cast<int>(channels)},
                stream_of(pixels));

  return normalise != nullptr ? out.permute({0, 3, 1, 2}) : out;
}

Tensor crop_images(const Tensor& pixels, const Tensor& table, Canvas canvas, const Normaliser* normalise,
                   int64_t channels) {
  const auto crop = runs_kernel(Kernel::kCrop, pixels.device()) ? fused_crop_images : plain_crop_images;
  return crop(pixels, table, canvas, normalise, channels);
}

Tensor plain_crop_images(const Tensor& pixels, const Tensor& table, Canvas canvas, const Normaliser* normalise,
                         int64_t channels) {
  const Tensor out = at::empty({table.size(0), canvas.height, canvas.width, channels}, pixels.scalar_type());
  const auto* crops = static_cast<const Crop*>(table.const_data_ptr());
  at::parallel_for(0, table.size(0), /*grain_size=*/1, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) crop_image(pixels, crops[i], out, i);
  });
  return normalise != nullptr ? (*normalise)(out) : out;
}

}  // namespace lockstep
