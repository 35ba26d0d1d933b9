// The steps of `augment`. The host only draws a view of each sample; the device moves the pixels.
#pragma once

#include "core/config/section.h"
#include "kernels/crop_geometry.h"

namespace lockstep::detection {

/// A region of an image, and the short side that it is resized to. Of the axes, `resized` and `shift` are left open.
struct BoxView {
  CropAxis y, x;
  double short_side;
};

/// A patch of a borehole log.
struct PatchView {
  double shift = 0;  ///< Downwards, as a share of the stride between patches.
  double turn = 0;   ///< Clockwise, as a share of the circle. It comes after the mirror.
  bool mirrored = false;
  double gain = 1, offset = 0, blur = 0, noise = 0;
  uint64_t noise_key = 0;
};

using Steps = std::vector<std::unique_ptr<KindSection>>;

Steps read_steps(const Scope& list);

/// `view` after `steps`, with the draws of the sample at `position` of the stream. Refuses steps of the other view.
template <class View>
View augment(View view, const Steps& steps, int64_t seed, int64_t position);

/// Whether a step changes the shape of images.
bool crops(const Steps& steps);

/// Whether a step changes their size.
bool resizes(const Steps& steps);

/// Whether a step moves patches.
bool shifts(const Steps& steps);

}  // namespace lockstep::detection
