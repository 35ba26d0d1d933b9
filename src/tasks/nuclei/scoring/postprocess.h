// From the network's probabilities to nuclei, by a watershed from markers.
#pragma once

#include "tasks/nuclei/label_map.h"

namespace lockstep::nuclei {

/// The lists have one number for each class, or one for all.
struct Recipe {
  std::vector<double> foreground{0.7}, marker{0.3};
  std::vector<int64_t> min_area{0}, max_area{INT32_MAX};
  int64_t max_hole = 0;
  int neighbours = 4;
  bool by_majority = false;
};

struct Nucleus {
  Region pixels;
  int32_t label;  ///< From 1.
  double score;   ///< The mean probability of that class.
};

class Probabilities {
 public:
  /// Floats on the host, [H, W, 3 + 1 + classes]: of background, interior and border, and then of the classes.
  explicit Probabilities(const Tensor& values);

  /// The flooded markers, before holes are filled and sizes are checked.
  [[nodiscard]] LabelMap flood(const Recipe& recipe) const;

  [[nodiscard]] std::vector<Nucleus> nuclei(const Recipe& recipe) const;
  [[nodiscard]] Labelling labelling(const std::vector<Nucleus>& nuclei) const;

 private:
  [[nodiscard]] float of(int32_t pixel, int32_t channel) const {
    return data_[static_cast<int64_t>(pixel) * channels_ + channel];
  }
  [[nodiscard]] Nucleus classify(Region pixels, bool by_majority) const;

  Tensor values_;
  const float* data_;
  int32_t channels_;
  LabelMap likeliest_;
};

}  // namespace lockstep::nuclei
