// Chooses the height and width of a model's input from the training images, and refuses images that it would mostly cut
// off.
#pragma once

#include "data/images/input_config.h"

namespace lockstep {

/// Settles `data.image_size` and `data.image_width` from the sizes of the training images, so that the central crop
/// keeps most of each. A model that `prefers_square` may take no other shape, and gets one only for quite narrow
/// images.
void settle_input_shape(InputConfig& data, const std::vector<Canvas>& images, bool prefers_square);

/// Notes how much of the training `images` the model sees.
void record_shown_share(InputConfig& data, const std::vector<Canvas>& images);

/// Refuses images of which the model would see far less than that.
void refuse_other_shapes(const InputConfig& data, const std::vector<Canvas>& images);

}  // namespace lockstep
