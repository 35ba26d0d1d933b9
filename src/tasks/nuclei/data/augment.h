// The steps of `augment`. The host only draws numbers for each sample; the device moves and recolours the pixels.
#pragma once

#include "core/config/section.h"
#include "core/random.h"
#include "tasks/nuclei/data/transforms.h"

namespace lockstep::nuclei {

/// From a pixel's place to its source's, both as (x, y) in -1..1: the first two rows of a 3 x 3 matrix.
using Matrix = std::array<float, 6>;

/// All that is drawn for one sample. Its members are floats, so that a batch of them is a tensor.
struct Draws {
  Matrix matrix{1, 0, 0, 0, 1, 0};
  Matrix elastic{};               ///< What the displacement is multiplied by: the steps before it, or 0.
  std::array<float, 7> stains{};  ///< Three scales, three shifts, and 1 to apply them.
  std::array<std::array<float, 3>, 6> blends{
      {{1}, {1}, {1}, {1}, {1}, {1}}};  ///< Three before the hue, and three after.
  float hue = 0, noise = 0, blur = 1e-3F;
  std::array<float, 2> noise_starts{};  ///< In the table of noise: of the displacement and of the colours.
  std::array<float, 2> window{};        ///< Where a crop lies, as shares of the room that it has.
};

/// Scales within 0.05 and shifts within 0.03 of 0, both times `strength`.
std::array<float, 6> draw_stains(Random& random, double strength = 1);

struct AugmentStep : KindSection {
  AugmentStep(const Scope& scope, double usual_chance)
      : KindSection(scope),
        chance(option("chance", usual_chance, within(0, 1), "Share of the samples that get this step.")) {}

  virtual void apply(Draws& draws, Random& random) const = 0;

  double chance;
};

class Augmentation {
 public:
  explicit Augmentation(const Scope& list);

  /// Makes it ready for tiles of this side. Returns the side that they have afterwards.
  int64_t settle(int64_t tile, int64_t seed, at::Device device);

  [[nodiscard]] Draws draw(int64_t position) const;

  /// Bends `images` and `labels` alike, and recolours the first. `draws` has the floats of a `Draws` in each row.
  void apply(Tensor& images, Tensor& labels, const Tensor& draws) const;

 private:
  template <class Wanted>
  [[nodiscard]] const Wanted* find() const;
  [[nodiscard]] Tensor noise_like(const Tensor& like, int64_t channels, const Tensor& starts) const;

  std::vector<std::unique_ptr<AugmentStep>> steps_;
  int64_t seed_ = 0;
  std::optional<Stains> stains_;
  Tensor noise_;
};

}  // namespace lockstep::nuclei
