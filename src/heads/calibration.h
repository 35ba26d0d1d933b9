// Calibration: whether the things to which a model gives a probability of 80% come true 80% of the time.
#pragma once

#include <array>

#include "report/report_figures.h"

namespace lockstep {

/// Sorts probabilities into ten bins of equal width. A bin includes its upper edge, as in scikit-learn.
class Calibration {
 public:
  void add(double probability, bool came_true, double count = 1) {
    // A probability of NaN lands in the first bin, and makes the error NaN.
    const double scaled = probability * kBins;
    Bin& bin = bins_.at(scaled > 1 ? static_cast<size_t>(std::ceil(scaled)) - 1 : 0);
    bin.samples += count;
    bin.expected += count * probability;
    bin.observed += came_true ? count : 0;
  }

  /// The expected calibration error (ECE): the mean distance between a bin's probability and its share that came true.
  [[nodiscard]] double error() const;

  /// That share against the probability, with a point for each bin that has samples.
  [[nodiscard]] Line curve(const std::string& name) const;

 private:
  static constexpr size_t kBins = 10;

  struct Bin {
    double samples = 0, expected = 0, observed = 0;
  };

  std::array<Bin, kBins> bins_;
};

/// Adds a reliability diagram with a curve for each of the first columns of [N, K]. `truth` is 1, 0, or NaN where it is
/// not known.
void add_reliability(ReportFigures& figures, const Tensor& truth, const Tensor& probabilities,
                     const std::vector<std::string>& names);

}  // namespace lockstep
