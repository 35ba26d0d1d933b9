#include "data/augment/mix.h"

namespace lockstep {

Tensor mix_as_tensor(const Mix& mix) {
  return at::tensor({mix.own_pixel, mix.top, mix.bottom, mix.left, mix.right, mix.own_target}, at::kDouble);
}

Tensor mix_images(const Tensor& images, const Tensor& mix) {
  enum Member : uint8_t { kOwnPixel, kTop, kBottom, kLeft, kRight };
  const std::vector<Tensor> numbers = mix.type_as(images).unbind();

  const Tensor y = at::arange(images.size(2), images.options()).unsqueeze(1);
  const Tensor x = at::arange(images.size(3), images.options());
  const Tensor outside = (y < numbers[kTop]) | (y >= numbers[kBottom]) | (x < numbers[kLeft]) | (x >= numbers[kRight]);

  const Tensor pixels = images.permute({0, 2, 3, 1});  // As they lie in memory.
  return at::lerp(pixels.roll(1, 0), pixels, (outside * numbers[kOwnPixel]).unsqueeze(2)).permute({0, 3, 1, 2});
}

}  // namespace lockstep
