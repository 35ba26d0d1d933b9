#include "kernels/crop.h"

#include <ATen/Parallel.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "device/cuda.h"
#include "kernels/kernels.h"

namespace lockstep {

Tensor crop_table(std::span<const Crop> crops) {
  Tensor table = at::empty({std::ssize(crops), kCropFields}, at::kLong);
  std::memcpy(table.data_ptr(), crops.data(), crops.size_bytes());
  return table;
}

bool can_crop_on(at::Device device) { return device.is_cpu() || kernels::built(); }

void crop_image(const uint8_t* pixels, const Crop& crop, Canvas canvas,
                uint8_t* out) {  // NOLINT(misc-const-correctness): it is written.
  const int height = static_cast<int>(canvas.height), width = static_cast<int>(canvas.width);
  std::vector<Taps> columns;
  columns.reserve(width);
  for (int x = 0; x < width; ++x) columns.emplace_back(crop.x, x, width);

  // The filter is separable: source rows are blended into one line, which is then filtered along its length.
  const int64_t channels = crop.channels, next_colour = channels == 3 ? 1 : 0, count = crop.x.length * channels;
  std::vector<float> line(count);
  for (int y = 0; y < height; ++y) {
    const Taps rows(crop.y, y, height);
    std::ranges::fill(line, 0.0F);
    for (int i = 0; i < rows.count; ++i) {
      const uint8_t* source = pixels + crop.offset + ((rows.first + i) * crop.width + crop.x.start) * channels;
      const float weight = rows.weight(i);
#pragma omp simd
      for (int64_t k = 0; k < count; ++k) line[k] += weight * static_cast<float>(source[k]);
    }
    for (const Taps& taps : columns) {
      std::array<float, 3> sum{0.5F, 0.5F, 0.5F};  // So that the cast rounds.
      for (int j = 0; j < taps.count; ++j) {
        const float* source = &line[(taps.first - crop.x.start + j) * channels];
        const float weight = taps.weight(j);
        for (int c = 0; c < 3; ++c) sum[c] += weight * source[c * next_colour];
      }
      for (const float value : sum) *out++ = static_cast<uint8_t>(value);
    }
  }
}

Tensor fused_crop_images(const Tensor& pixels, const Tensor& table, Canvas canvas) {
  Tensor out = at::empty({table.size(0), canvas.height, canvas.width, 3}, pixels.options());
  kernels::crop(pixels.const_data_ptr<uint8_t>(), table.const_data_ptr<int64_t>(), table.size(0), canvas,
                out.data_ptr<uint8_t>(), cuda::current_stream(pixels.device()));
  return out;
}

Tensor crop_images(const Tensor& pixels, const Tensor& table, Canvas canvas) {
  if (pixels.is_cuda()) return fused_crop_images(pixels, table, canvas);
  Tensor out = at::empty({table.size(0), canvas.height, canvas.width, 3}, at::kByte);
  const auto* crops = static_cast<const Crop*>(table.const_data_ptr());
  at::parallel_for(0, table.size(0), 1, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      crop_image(pixels.const_data_ptr<uint8_t>(), crops[i], canvas, out.data_ptr<uint8_t>() + i * out.stride(0));
    }
  });
  return out;
}

}  // namespace lockstep
