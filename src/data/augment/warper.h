// Applies the steps of warp_steps.cpp to a batch on the device. It bends images and their masks alike, and recolours
// the images.
#pragma once

#include "data/augment/augmentation.h"
#include "kernels/recolour.h"

namespace lockstep {

/// Three scales within 0.05 of 0, and three shifts within 0.03, all times `strength`.
std::array<float, 6> draw_stains(Random& random, double strength = 1);

class Warper {
 public:
  /// Noise is read from one fixed table, at one of this many places, so that the device draws nothing itself.
  static constexpr int64_t kNoiseStarts = 1 << 20;

  /// What the tiles hold.
  struct Pixels {
    int64_t channels;
    bool is_8_bit;  ///< If not, values may lie beyond 0 and 1, and are left there.
  };

  /// For square tiles of this `side`. `steps` must outlive it.
  Warper(const Augmentation& steps, int64_t side, int64_t seed, at::Device device, Pixels pixels = {3, true});

  /// The side of the tiles that it is given, which is smaller if a step crops them.
  [[nodiscard]] int64_t side() const { return side_; }

  /// Floats with a row for each of `warps`.
  static Tensor as_tensor(const std::vector<Warp>& warps);

  /// `images` [N, channels, S, S] have black at 0 and white at 1, and `masks` [N, K, S, S] are floats. `warps` is from
  /// `as_tensor`.
  void apply(Tensor& images, Tensor& masks, const Tensor& warps) const;

 private:
  [[nodiscard]] Tensor sources_of_pixels(const Tensor& images, const Tensor& warps) const;
  [[nodiscard]] Tensor change_colours(Tensor images, const Tensor& warps) const;
  [[nodiscard]] Tensor noise_like(const Tensor& like, int64_t channels, const Tensor& starts) const;

  const Augmentation& steps_;
  WarpSettings settings_;
  int64_t side_;
  Pixels pixels_;
  Stains stains_;
  Tensor noise_;
};

}  // namespace lockstep
