// Applies mixup and cutmix to a batch on the device.
#pragma once

#include "core/tensor_map.h"
#include "data/augment/view.h"

namespace lockstep {

/// The members of `mix` as doubles, in their order.
Tensor mix_as_tensor(const Mix& mix);

/// Mixes each of the float images [N, C, H, W] with the one before it.
Tensor mix_images(const Tensor& images, const Tensor& mix);

}  // namespace lockstep
