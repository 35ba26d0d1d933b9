#include "heads/tallies.h"

#include "heads/calibration.h"

namespace lockstep {

LabelTally LabelTally::of_constant(bool answer) const {
  const double share = positives() / samples();
  const bool has_both = positives() > 0 && negatives() > 0;
  return {.true_positives = answer ? positives() : 0,
          .false_positives = answer ? negatives() : 0,
          .false_negatives = answer ? 0 : positives(),
          .true_negatives = answer ? 0 : negatives(),
          .ranking = has_both ? RankingScores{.roc_auc = 0.5, .average_precision = share} : RankingScores{},
          .brier = share * (1 - share),
          .calibration_error = 0};
}

LabelCounter::LabelCounter(const Tensor& truth, const Tensor& logits) : ranking_(logits, truth) {
  const Tensor wide = logits.to(at::kDouble);
  const Tensor table = at::stack({truth.to(at::kDouble), wide, wide.sigmoid()}, /*dim=*/1);
  const auto rows = table.accessor<double, 2>();
  for (int32_t i = 0; i < static_cast<int32_t>(rows.size(0)); ++i) {
    if (std::isnan(rows[i][0])) continue;
    answers_.push_back({.sample = i, .truth = rows[i][0] == 1, .said = rows[i][1] > 0, .probability = rows[i][2]});
  }
}

LabelTally LabelCounter::tally(Draws draws) const {
  LabelTally tally;
  Calibration calibration;
  double squared_errors = 0;
  for (const auto& [sample, truth, said, probability] : answers_) {
    const double count = draws[sample];
    if (truth) {
      (said ? tally.true_positives : tally.false_negatives) += count;
    } else {
      (said ? tally.false_positives : tally.true_negatives) += count;
    }

    const double error = truth ? 1 - probability : probability;
    squared_errors += count * error * error;
    calibration.add(probability, truth, count);
  }

  tally.ranking = ranking_.score(draws, tally.negatives());
  tally.brier = squared_errors / tally.samples();
  tally.calibration_error = calibration.error();
  return tally;
}

int64_t OneClassTally::commonest() const {
  return std::ranges::max_element(classes, {}, &LabelTally::positives) - classes.begin();
}

OneClassTally OneClassTally::of_majority() const {
  const int64_t answer = commonest();
  OneClassTally constant{.positive = positive,
                         .samples = samples,
                         .right = classes[answer].positives(),
                         .brier = 0,
                         .calibration_error = 0};

  std::vector<double> sizes;
  for (const LabelTally& one : classes) {
    constant.classes.push_back(one.of_constant(std::ssize(sizes) == answer));
    constant.brier += constant.classes.back().brier / (positive ? 2 : 1);
    sizes.push_back(one.positives());
  }

  std::ranges::sort(sizes, std::greater());
  for (size_t k = 0; k < std::min<size_t>(5, sizes.size()); ++k) constant.right_in_top5 += sizes[k];
  return constant;
}

ClassCounter::ClassCounter(const TensorMap& rows, int64_t classes, std::optional<int64_t> positive)
    : classes_(classes), positive_(positive) {
  const Tensor truth = rows.at("truth").flatten().to(at::kDouble);
  const auto column = [&](const char* name) {
    return rows.contains(name) ? rows.at(name).flatten().to(at::kDouble) : at::full_like(truth, NAN);
  };

  const Tensor table =
      at::stack({truth, column("prediction"), column(kInTop5), column(kConfidence), column(kSquaredError)}, /*dim=*/1);
  const auto cells = table.accessor<double, 2>();
  for (int32_t i = 0; i < static_cast<int32_t>(cells.size(0)); ++i) {
    if (std::isnan(cells[i][0])) continue;
    answers_.push_back({.sample = i,
                        .truth = static_cast<int32_t>(cells[i][0]),
                        .said = static_cast<int32_t>(cells[i][1]),
                        .in_top5 = cells[i][2] == 1,
                        .confidence = cells[i][3],
                        .squared_error = cells[i][4]});
  }

  if (!rows.contains(kLogProbabilities)) return;
  for (int64_t k = 0; k < classes; ++k) {
    const Tensor is_of_class = at::where(truth.isnan(), truth, (truth == k).to(at::kDouble));
    rankings_.emplace_back(rows.at(kLogProbabilities).select(1, k), is_of_class);
  }
}

OneClassTally ClassCounter::tally(Draws draws) const {
  OneClassTally tally{.classes = std::vector<LabelTally>(classes_), .positive = positive_};
  Calibration calibration;
  double squared_errors = 0;
  for (const auto& [sample, truth, said, in_top5, confidence, squared_error] : answers_) {
    const double count = draws[sample];
    tally.samples += count;
    tally.right_in_top5 += in_top5 ? count : 0;
    squared_errors += count * squared_error;

    if (said == truth) {
      tally.right += count;
      tally.classes[truth].true_positives += count;
    } else {
      tally.classes[truth].false_negatives += count;
      if (said >= 0) tally.classes[said].false_positives += count;
    }

    if (positive_) {
      calibration.add(said == *positive_ ? confidence : 1 - confidence, truth == *positive_, count);
    } else {
      calibration.add(confidence, said == truth, count);
    }
  }

  for (int64_t k = 0; k < classes_; ++k) {
    LabelTally& one = tally.classes[k];
    one.true_negatives = tally.samples - one.positives() - one.false_positives;
    if (!rankings_.empty()) one.ranking = rankings_[k].score(draws, one.negatives());
  }

  // Two classes have the same error, and the Brier score counts only that of the positive one.
  tally.brier = squared_errors / tally.samples / (positive_ ? 2 : 1);
  tally.calibration_error = calibration.error();
  return tally;
}

}  // namespace lockstep
