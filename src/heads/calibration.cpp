#include "heads/calibration.h"

namespace lockstep {

double Calibration::error() const {
  double samples = 0;
  double distance = 0;
  for (const Bin& bin : bins_) {
    samples += bin.samples;
    distance += std::abs(bin.observed - bin.expected);
  }
  return distance / samples;
}

Line Calibration::curve(const std::string& name) const {
  Line line{.name = name};
  for (const Bin& bin : bins_) {
    if (bin.samples > 0) line.points.emplace_back(bin.expected / bin.samples, bin.observed / bin.samples);
  }
  return line;
}

void add_reliability(ReportFigures& figures, const Tensor& truth, const Tensor& probabilities,
                     const std::vector<std::string>& names) {
  constexpr int64_t kMostCurves = 6;
  const Tensor pairs = at::stack({truth.to(at::kDouble), probabilities.to(at::kDouble)}, /*dim=*/2);
  const auto values = pairs.accessor<double, 3>();

  // A single curve gets no legend.
  Chart chart{.title = names.size() == 1 ? "Reliability: " + names[0] : "Reliability",
              .x = "predicted probability",
              .y = "share that came true",
              .diagonal = true};
  for (int64_t k = 0; k < std::min(kMostCurves, std::ssize(names)); ++k) {
    Calibration calibration;
    for (int64_t i = 0; i < values.size(0); ++i) {
      if (!std::isnan(values[i][k][0])) calibration.add(values[i][k][1], /*came_true=*/values[i][k][0] == 1);
    }
    chart.lines.push_back(calibration.curve(names[k]));
  }
  figures.add(chart);
}

}  // namespace lockstep
