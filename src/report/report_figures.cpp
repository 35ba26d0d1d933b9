#include "report/report_figures.h"

#include <fmt/format.h>

#include <cmath>

namespace lockstep {

void ReportFigures::add_gallery(const std::string& title, bool large) {
  figures_.push_back({{"title", title}, {"large", large}, {"pictures", Json::array()}});
}

void ReportFigures::add_picture(const Picture& picture, const std::string& caption, const Json& facts) {
  Json entry = {{"caption", caption}, {"number", jpegs_.size()}};
  entry.update(facts);
  figures_.back()["pictures"].push_back(entry);
  jpegs_.push_back(picture.jpeg());
}

void ReportFigures::add_confusion(const Tensor& truth, const Tensor& predicted,
                                  const std::vector<std::string>& classes) {
  constexpr int64_t kMostClasses = 25;
  const Tensor a = truth.to(at::kLong);
  const Tensor b = predicted.to(at::kLong);
  const int64_t count = std::ssize(classes);
  const int64_t kept = std::min(count, kMostClasses);

  const Tensor wrong = (a != b).to(at::kDouble);
  const Tensor mistakes = at::bincount(a, wrong, count) + at::bincount(b, wrong, count);
  const Tensor shown = std::get<0>(std::get<1>(mistakes.topk(kept)).sort());
  const Tensor counts =
      at::matmul((a.unsqueeze(1) == shown).t().to(at::kDouble), (b.unsqueeze(1) == shown).to(at::kDouble));

  Json labels;
  Json matrix;
  for (int64_t i = 0; i < kept; ++i) {
    labels.push_back(classes[shown[i].item<int64_t>()]);
    const double* row = counts.const_data_ptr<double>() + i * kept;
    matrix.push_back(std::vector(row, row + kept));
  }

  const char* title = kept < count ? "Truth (rows) against prediction, of the most confused classes"
                                   : "Truth (rows) against prediction";
  figures_.push_back({{"title", title}, {"labels", labels}, {"matrix", matrix}});
}

void ReportFigures::add_roc(const Tensor& truth, const Tensor& scores, const std::vector<std::string>& names) {
  constexpr int64_t kCurvesPerChart = 6, kMostCurves = 36;
  Chart chart{.title = "ROC", .x = "false positive rate", .y = "true positive rate", .diagonal = true};
  const int64_t count = std::min(kMostCurves, std::ssize(names));

  for (int64_t k = 0; k < count; ++k) {
    const auto [sorted, order] = scores.select(1, k).to(at::kDouble).sort(0, /*descending=*/true);
    const Tensor labels = truth.select(1, k).index_select(0, order);
    const Tensor hits = (labels == 1).cumsum(0, at::kDouble), false_alarms = (labels == 0).cumsum(0, at::kDouble);
    const Tensor rates = at::stack({false_alarms / false_alarms[-1], hits / hits[-1], sorted}, 1);
    const auto rows = rates.accessor<double, 2>();

    // Samples with equal scores make one point.
    Line line{names[k], {{0.0, 0.0}}};
    for (int64_t i = 0; i < rows.size(0); ++i) {
      if (i + 1 == rows.size(0) || rows[i + 1][2] != rows[i][2]) line.points.emplace_back(rows[i][0], rows[i][1]);
    }
    if (rates.isfinite().all().item<bool>()) chart.lines.push_back(line);

    const bool is_full = std::ssize(chart.lines) == kCurvesPerChart;
    const bool is_last = k + 1 == count && !chart.lines.empty();
    if (!is_full && !is_last) continue;
    add(chart);
    chart.lines.clear();
  }
}

void ReportFigures::add_parity(const Tensor& truth, const Tensor& predicted, const std::vector<std::string>& names) {
  constexpr int64_t kMostPlots = 12;
  const Tensor pairs = at::stack({truth.to(at::kDouble), predicted.to(at::kDouble)}, 2);
  const auto values = pairs.accessor<double, 3>();

  for (int64_t k = 0; k < std::min(kMostPlots, std::ssize(names)); ++k) {
    Chart chart{
        .title = names[k], .x = "true", .y = "predicted", .dots = true, .diagonal = true, .lines = {{names[k]}}};
    for (int64_t i = 0; i < values.size(0); ++i) {
      if (!std::isnan(values[i][k][0])) chart.lines[0].points.emplace_back(values[i][k][0], values[i][k][1]);
    }
    add(chart);
  }
}

void ReportFigures::write(const fs::path& folder, const std::string& name) const {
  fs::create_directory(folder);
  for (size_t i = 0; i < jpegs_.size(); ++i) publish_file(folder / fmt::format("{}-{}.jpg", name, i), jpegs_[i]);
  publish_file(folder / (name + ".json"), to_text(figures_));
}

Json ReportFigures::read(const fs::path& folder, const std::string& name) {
  Json figures =
      fs::exists(folder / (name + ".json")) ? Json::parse(read_file(folder / (name + ".json"))) : Json::array();
  for (Json& figure : figures) {
    if (!figure.contains("pictures")) continue;
    for (Json& picture : figure["pictures"]) {
      const std::string file = fmt::format("{}-{}.jpg", name, picture.at("number").get<int64_t>());
      picture["file"] = file;
      picture["jpeg"] = to_base64(read_file(folder / file));
    }
  }
  return figures;
}

}  // namespace lockstep
