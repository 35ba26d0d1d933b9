// What is done with predicted sinusoids: scores, tables of picks and pictures.
#include <cmath>
#include <numbers>

#include "report/picture.h"
#include "tasks/detection/logs/log_set.h"
#include "tasks/detection/logs/pick_metrics.h"

namespace lockstep::detection {
namespace {

constexpr int64_t kPageRows = 1500, kLeastPageColumns = 360;

/// A stretch of a log, as it is drawn.
struct Page {
  Picture picture;
  double top, step, radius;  ///< Metres.

  void trace(const PlanePick& pick, double thickness, Colour colour) {
    const double height = radius * std::tan(pick.dip * std::numbers::pi / 180);
    picture.sinusoid((pick.depth - top) / step, height / step, pick.azimuth / 360, thickness, colour);
  }
};

/// Grey from -3 to 3 deviations, with the gaps dark blue.
Tensor shade(const Tensor& pixels, int64_t zoom) {
  const Tensor x = pixels.to(at::kFloat).repeat_interleave(zoom, 0).repeat_interleave(zoom, 1).unsqueeze(2);
  return at::where(x.isnan(), at::tensor({20.0F, 30.0F, 70.0F}), (x * 42.5 + 127.5).clamp(0, 255)).to(at::kByte);
}

double rounded(double value, double parts) { return std::round(value * parts) / parts; }

}  // namespace

bool LogSet::coincide(const Place& a, const Place& b) const {
  return std::abs(a[0] - b[0]) * static_cast<double>(options_.patch_rows) * *options_.depth_step <= 0.05;
}

std::vector<PlanePick> LogSet::kept_picks(const Findings& findings) const {
  std::vector<PlanePick> picks;
  for (size_t i = 0; i < findings.ids.size(); ++i) {
    const Patch& patch = patches_[findings.ids[i]];
    const Log& log = logs_[patch.log];
    const int64_t before = std::ssize(picks);
    for (const auto& [label, place, score, spread] : findings.objects[i]) {
      const double row = static_cast<double>(patch.first) + place[0] * static_cast<double>(patch.rows);
      if (score < config.results.min_score || row < patch.own_from || row >= patch.own_until) continue;
      const double dip = convert_dip(place[1] * options_.max_dip, *options_.diameter, log.diameter);
      picks.push_back({log.name, rounded(log.depth_at(row), 1e4), rounded(dip, 100),
                       std::fmod(rounded(place[2] * 360, 100), 360), config.data.classes->at(label), score, spread});
    }
    std::ranges::stable_sort(picks.begin() + before, picks.end(), {}, &PlanePick::depth);
  }
  return picks;
}

Json LogSet::score(const Findings& findings) const {
  return score_picks(own_picks(findings.ids), kept_picks(findings));
}

fs::path LogSet::write(const fs::path& folder, const Findings& findings) const {
  if (labelled) publish_file(folder / "truth.csv", picks_table(own_picks(findings.ids), 0));
  publish_file(folder / "predictions.csv", picks_table(kept_picks(findings), findings.from_ensemble ? 2 : 1));
  return folder / "predictions.csv";
}

void LogSet::draw(const fs::path& folder, const Findings& findings) const {
  const int64_t zoom = (kLeastPageColumns + *options_.columns - 1) / *options_.columns, page_rows = kPageRows / zoom;
  std::set<std::pair<size_t, int64_t>> pages;
  for (const int64_t id : findings.ids) {
    const Patch& patch = patches_[id];
    for (int64_t page = patch.first / page_rows; page * page_rows < patch.first + patch.rows; ++page) {
      if (std::ssize(pages) < config.results.pictures) pages.emplace(patch.log, page);
    }
  }
  const std::vector<PlanePick> truth = own_picks(findings.ids), found = kept_picks(findings);
  for (const auto& [index, number] : pages) {
    const Log& log = logs_[index];
    Page page{Picture(shade(log.pixels.slice(0, number * page_rows, (number + 1) * page_rows), zoom)),
              log.depth_at(static_cast<double>(number * page_rows)), log.step / static_cast<double>(zoom),
              log.diameter / 2};
    for (const PlanePick& pick : truth) {
      if (pick.well == log.name) page.trace(pick, 1, {255, 255, 255});
    }
    for (const PlanePick& pick : found) {
      if (pick.well != log.name) continue;
      const Colour colour = colour_of(label_of(pick.name, pick.well));
      page.trace(pick, 2, colour);
      if (const double row = (pick.depth - page.top) / page.step; row >= 0 && row < kPageRows)
        page.picture.label(0, row, fmt::format("{} {:.2f} m", pick.name, pick.depth), 1, colour);
    }
    publish_file(folder / fmt::format("{}-{:08.2f}.jpg", log.name, page.top), page.picture.jpeg());
  }
}

}  // namespace lockstep::detection
