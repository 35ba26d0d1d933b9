// Scores the sinusoids that were predicted in borehole logs, writes them as tables of picks, and draws them.
#include <cmath>
#include <numbers>

#include "report/picture.h"
#include "tasks/detection/logs/log_set.h"
#include "tasks/detection/logs/pick_metrics.h"

namespace lockstep::detection {
namespace {

constexpr int64_t kPageRows = 1500;         // The height of a picture, in pixels.
constexpr int64_t kLeastPageColumns = 360;  // Narrower logs are enlarged.

/// A stretch of a log, as it is drawn.
struct Page {
  Picture picture;
  double top, step, radius;  ///< In metres: the depth of the first row, the height of a row, and the hole's radius.

  void trace(const PlanePick& pick, double thickness, Colour colour) {
    const double height = radius * std::tan(pick.dip * std::numbers::pi / 180);
    picture.sinusoid((pick.depth - top) / step, height / step, pick.azimuth / 360, thickness, colour);
  }
};

/// Colours a standardised log in greys from -3 to 3 standard deviations, with the gaps in dark blue.
Tensor shade(const Tensor& pixels, int64_t zoom) {
  const Tensor x = pixels.to(at::kFloat).repeat_interleave(zoom, 0).repeat_interleave(zoom, 1).unsqueeze(2);
  return at::where(x.isnan(), at::tensor({20.0F, 30.0F, 70.0F}), (x * 42.5 + 127.5).clamp(0, 255)).to(at::kByte);
}

/// Rounds to the nearest multiple of 1 / `parts`.
double rounded(double value, double parts) { return std::round(value * parts) / parts; }

}  // namespace

bool LogSet::coincide(const Place& a, const Place& b) const {
  // Two sinusoids are the same if their depths are within 5 cm.
  return std::abs(a[0] - b[0]) * static_cast<double>(options_.patch_rows) * *options_.depth_step <= 0.05;
}

std::vector<PlanePick> LogSet::kept_picks(const Findings& findings) const {
  std::vector<PlanePick> picks;
  for (size_t i = 0; i < findings.ids.size(); ++i) {
    const Patch& patch = patches_[findings.ids[i]];
    const Log& log = logs_[patch.log];
    const int64_t before = std::ssize(picks);
    for (const auto& [label, place, score, spread] : findings.objects[i]) {
      // Patches overlap, so each keeps only the picks in the rows that it owns.
      const double row = static_cast<double>(patch.first) + place[0] * static_cast<double>(patch.rows);
      if (score < config.results.min_score || row < patch.own_from || row >= patch.own_until) continue;

      const double dip = convert_dip(place[1] * options_.max_dip, *options_.diameter, log.diameter);
      picks.push_back({.well = log.name,
                       .depth = rounded(log.depth_at(row), 1e4),
                       .dip = rounded(dip, 100),
                       .azimuth = std::fmod(rounded(place[2] * 360, 100), 360),
                       .name = config.data.classes->at(label),
                       .score = score,
                       .spread = spread,
                       .row = static_cast<int32_t>(i)});
    }
    std::ranges::stable_sort(picks.begin() + before, picks.end(), {}, &PlanePick::depth);
  }
  return picks;
}

Json LogSet::score(const Findings& findings) const {
  return score_picks(own_picks(findings.ids), kept_picks(findings));
}

Rescorer LogSet::rescorer(const Findings& findings) const {
  std::vector<PlanePick> truth;
  for (int32_t row = 0; row < std::ssize(findings.ids); ++row) {
    for (const PlanePick& pick : own_picks({findings.ids[row]})) truth.emplace_back(pick).row = row;
  }
  return rescore_picks(truth, kept_picks(findings));
}

void LogSet::write(const fs::path& folder, const Findings& findings) const {
  if (labelled) publish_file(folder / "truth.csv", picks_table(own_picks(findings.ids), ScoreColumns::kNone));

  const ScoreColumns scores = findings.from_ensemble ? ScoreColumns::kScoreAndSpread : ScoreColumns::kScore;
  publish_file(folder / kPredictionsTable, picks_table(kept_picks(findings), scores));
}

void LogSet::draw(const fs::path& folder, const Findings& findings) const {
  const int64_t zoom = (kLeastPageColumns + *options_.columns - 1) / *options_.columns;
  const int64_t page_rows = kPageRows / zoom;

  // Choose the first pages that the patches touch. Each is the index of a log and a page number.
  std::set<std::pair<size_t, int64_t>> pages;
  for (const int64_t id : findings.ids) {
    const Patch& patch = patches_[id];
    for (int64_t page = patch.first / page_rows; page * page_rows < patch.first + patch.rows; ++page) {
      if (std::ssize(pages) < config.results.pictures) pages.emplace(patch.log, page);
    }
  }

  const std::vector<PlanePick> truth = own_picks(findings.ids);
  const std::vector<PlanePick> found = kept_picks(findings);
  for (const auto& [index, number] : pages) {
    const Log& log = logs_[index];
    const int64_t first_row = number * page_rows;
    Page page{.picture = Picture(shade(log.pixels.slice(0, first_row, first_row + page_rows), zoom)),
              .top = log.depth_at(static_cast<double>(first_row)),
              .step = log.step / static_cast<double>(zoom),
              .radius = log.diameter / 2};

    for (const PlanePick& pick : truth) {
      if (pick.well == log.name) page.trace(pick, /*thickness=*/1, {255, 255, 255});
    }
    for (const PlanePick& pick : found) {
      if (pick.well != log.name) continue;
      const Colour colour = colour_of(label_of(pick.name, pick.well));
      page.trace(pick, /*thickness=*/2, colour);

      const double row = (pick.depth - page.top) / page.step;
      if (row >= 0 && row < kPageRows) {
        page.picture.label(0, row, fmt::format("{} {:.2f} m", pick.name, pick.depth), 1, colour);
      }
    }

    publish_file(folder / fmt::format("{}-{:08.2f}.jpg", log.name, page.top), page.picture.jpeg());
  }
}

}  // namespace lockstep::detection
