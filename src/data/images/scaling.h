// The arithmetic of images at their full depth: from a file's values to floats in which black is 0 and white is 1.
#pragma once

#include <functional>
#include <vector>

#include "core/config/types.h"
#include "core/tensor_map.h"

namespace lockstep {

/// The values that become 0 and 1. Each list has one number, or one for each channel.
struct Levels {
  std::vector<double> black, white;
};

/// Pixels [count, channels] as floats, spread evenly over `images` images. `read` gives one of those as
/// [height, width, channels], and is called from threads. A grey image among RGB ones counts for all three.
Tensor sample_pixels(int64_t images, const std::function<Tensor(int64_t)>& read, int64_t threads);

/// These two `percentiles` of each channel of `pixels` [..., channels], as NumPy has them. A channel in which they are
/// equal gets its whole range.
Levels levels_at_percentiles(const Tensor& pixels, Pair percentiles);

/// Scales `pixels` [..., channels], and cuts off what lies beyond the levels.
Tensor scale_to_window(const Tensor& pixels, const Levels& levels);

/// Scales them, and compresses what lies beyond: a value t above 1 becomes 1 + ln t, and likewise below 0. So a bright
/// spot keeps its rank, and a hot pixel cannot swamp its image.
Tensor scale_to_levels(const Tensor& pixels, const Levels& levels);

/// For people to look at: `image` [channels, H, W], from 0 to 1, as [3, H, W]. Unless it is grey or RGB, each channel
/// gets a colour of its own.
Tensor composite_rgb(const Tensor& image);

}  // namespace lockstep
