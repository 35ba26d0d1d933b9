#include "masks/pictures.h"

#include <cmath>

#include "data/images/scaling.h"

namespace lockstep::masks {

Tensor enlarged(const Tensor& pixels) {
  const int64_t zoom = std::max<int64_t>(1, 256 / pixels.size(-2));
  return pixels.repeat_interleave(zoom, -1).repeat_interleave(zoom, -2);
}

Picture outlined(const Tensor& image, const Tensor& ids, const Tensor& classes, double tint) {
  const Tensor pixels =
      (composite_rgb(image.to(at::kFloat)).clamp(0, 1) * 255).round().to(at::kByte).permute({1, 2, 0});
  const LabelMap id_map(ids);
  const LabelMap class_map(classes);

  auto rows = pixels.accessor<uint8_t, 3>();
  for (int32_t y = 0; y < pixels.size(0); ++y) {
    for (int32_t x = 0; x < pixels.size(1); ++x) {
      if (id_map.at(y, x) == 0) continue;
      const Colour colour = colour_of(std::max(1, class_map.at(y, x)) - 1);
      const double share = id_map.is_contour(y, x) ? 1 : tint;
      for (int c = 0; c < 3; ++c) rows[y][x][c] = static_cast<uint8_t>(std::lerp(rows[y][x][c], colour.at(c), share));
    }
  }
  return Picture(pixels);
}

}  // namespace lockstep::masks
