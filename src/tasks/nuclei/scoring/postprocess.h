// Turns the network's per-pixel probabilities into separate, classified nuclei, by a marker-based watershed.
#pragma once

#include "tasks/nuclei/labelling.h"

namespace lockstep::nuclei {

/// The settings of the post-processing. Each list has one number per class, or a single one for all.
struct Recipe {
  std::vector<double> foreground{0.7};  ///< A pixel may be part of a nucleus if 1 - P(background) is above this.
  std::vector<double> marker{0.3};      ///< A pixel is part of a marker if P(interior) is above this.
  std::vector<int64_t> min_area{0}, max_area{INT32_MAX};  ///< A nucleus is kept if its area is strictly between these.
  int64_t max_hole = 0;                                   ///< Holes with fewer pixels than this are filled.
  int neighbours = 4;                                     ///< The connectivity of the watershed: 4 or 8.
  bool by_majority = false;                               ///< Each pixel votes only for its likeliest class.
};

struct Nucleus {
  Region pixels;
  int32_t label;  ///< Its class, counted from 1.
  double score;   ///< The mean probability of that class.
};

/// The network's output for one image.
class Probabilities {
 public:
  /// `values` are floats on the host, [H, W, 3 + 1 + classes]: the probabilities of background, interior and border,
  /// and then those of no class and of each class.
  explicit Probabilities(const Tensor& values);

  /// Returns the instance map that the watershed gives, before holes are filled and sizes are checked.
  [[nodiscard]] LabelMap flood(const Recipe& recipe) const;

  /// Runs the whole post-processing.
  [[nodiscard]] std::vector<Nucleus> nuclei(const Recipe& recipe) const;

  /// Paints nuclei into an instance map and a class map. They are numbered from 1.
  [[nodiscard]] Labelling labelling(const std::vector<Nucleus>& nuclei) const;

 private:
  [[nodiscard]] float of(int32_t pixel, int32_t channel) const {
    return data_[static_cast<int64_t>(pixel) * channels_ + channel];
  }
  [[nodiscard]] Nucleus classify(Region pixels, bool by_majority) const;

  Tensor values_;
  const float* data_;
  int32_t channels_;
  LabelMap likeliest_;  // The likeliest class of each pixel.
};

}  // namespace lockstep::nuclei
