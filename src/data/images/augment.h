// Augmentation of whole images. The host only draws; `crop_images`, `retouch_images` and `mix_images` move the pixels.
#pragma once

#include <memory>
#include <vector>

#include "core/config/section.h"
#include "core/random.h"
#include "data/images/image_set.h"
#include "kernels/retouch_program.h"

namespace lockstep {

/// What becomes of one image: it is cut to `canvas`, and then retouched.
struct View {
  Canvas canvas;
  Crop crop;
  std::vector<Retouch> program;
};

/// How each image of a batch is mixed with the one before it. Doubles, so that it is a tensor.
struct Mix {
  double own_pixel = 1;                             ///< Its share of each pixel outside the box.
  double top = 0, bottom = 0, left = 0, right = 0;  ///< The box that is wholly the other's.
  double own_target = 1;
};

struct AugmentStep : KindSection {
  using KindSection::KindSection;

  /// Steps must be listed in this order.
  enum class Stage : uint8_t { kZoom, kShift, kAnyCrop, kPixels, kBatch };

  [[nodiscard]] virtual Stage stage() const = 0;

  /// Always adds the same number of operations to the program.
  virtual void apply(View& /*view*/, Random& /*random*/) const {}

  virtual Mix mix(Canvas /*canvas*/, Random& /*random*/) const { return {}; }
};

using Augmentation = std::vector<std::unique_ptr<AugmentStep>>;

/// Reads a list of steps.
Augmentation read_augmentation(const Scope& list);

bool has_stage(const Augmentation& steps, AugmentStep::Stage stage);

/// The view used for evaluation: the centre, `fraction` of the widest that has the canvas's shape.
View centre_view(const ImageFacts& image, Canvas canvas, double fraction);

/// `view` after `steps`, with the draws of the sample at `position` of the stream.
View augment(View view, const Augmentation& steps, int64_t seed, int64_t position);

/// One of the mixing steps, by equal chance, for the micro-batch that starts at `position`. Doubles, as in `Mix`.
Tensor draw_mix(Canvas canvas, const Augmentation& steps, int64_t seed, int64_t position);

/// On floats [N, C, H, W].
Tensor mix_images(const Tensor& images, const Tensor& mix);

}  // namespace lockstep
