// A part that a task may add: the pictures and charts in a run's report.
#pragma once

#include <functional>

#include "report/report_figures.h"

namespace lockstep {

/// Some validation samples, and what the best weights make of them.
struct Evaluated {
  const TensorMap& rows;  ///< The scorer's, with predictions.
  std::vector<std::string> names;
  std::function<TensorMap(int64_t row)> batch_of;  ///< One of the samples as a prepared batch, on the host.
};

/// Draws one sample of a prepared batch, with its targets.
using DrawSample = std::function<Picture(const TensorMap& batch, int64_t row)>;

/// Either function may be left empty.
struct Illustrator {
  DrawSample draw_sample;  ///< For the gallery of training samples.

  /// Adds figures of the results. It is given up to `most_samples`, spread evenly over the validation split.
  std::function<void(const Evaluated& evaluated, ReportFigures& figures)> draw_results;
  int64_t most_samples = 2000;
};

}  // namespace lockstep
