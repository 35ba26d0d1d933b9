// The bootstrap: a resample is scored as the repeated samples would be, and the intervals cover the truth.
#include "task/bootstrap.h"

#include <gtest/gtest.h>

#include "core/random.h"
#include "heads/one_class.h"
#include "heads/several_labels.h"
#include "tasks/detection/boxes/coco_metrics.h"
#include "tasks/detection/logs/pick_metrics.h"

namespace lockstep {
namespace {

std::vector<int32_t> some_draws(int64_t samples) {
  Random random(/*seed=*/1, Purpose::kDraw);
  std::vector<int32_t> draws(samples);
  for (int32_t& count : draws) count = static_cast<int32_t>(random.below(4));
  return draws;
}

void expect_same_scores(const Json& found, const Json& expected) {
  const Json flat = found.flatten();
  const Json wanted = expected.flatten();
  ASSERT_EQ(flat.size(), wanted.size());
  for (const auto& [name, value] : wanted.items()) {
    if (!value.is_number() || std::isnan(value.get<double>())) {
      EXPECT_EQ(to_text(flat.at(name)), to_text(value)) << name;
    } else {
      EXPECT_NEAR(flat.at(name).get<double>(), value.get<double>(), 1e-12) << name;
    }
  }
}

void expect_rescoring_equals_repeating(const Head& head, const Tensor& logits, const Tensor& truth) {
  TensorMap rows = head.evaluate(logits, truth, RowsFor::kScores);
  rows["truth"] = truth;
  const Rescorer by_repeating = rescore_drawn_rows(
      rows, [&](const TensorMap& drawn) { return head.rescorer(drawn)(each_once(drawn.at("truth").size(0))); });

  const std::vector<int32_t> draws = some_draws(truth.size(0));
  expect_same_scores(head.rescorer(rows)(draws), by_repeating(draws));
}

TEST(Bootstrap, RescoresClassesAndLabelsAsIfTheSamplesWereRepeated) {
  at::manual_seed(0);
  const OwnLoss none{Scope({})};
  const Tensor logits = at::randint(-2, 3, {60, 3}, at::kDouble);  // With many ties.

  const OneClassHead classes({"cross_entropy", none}, {.classes = {"a", "b", "c"}, .scores_top5 = true},
                             ClassScoresConfig(Scope({})));
  expect_rescoring_equals_repeating(classes, logits, at::randint(3, {60}, at::kLong));

  const Tensor marks = at::randint(3, {60, 3}, at::kDouble);
  const SeveralLabelsHead labels({"bce", none}, {.labels = {.all = {"a", "b", "c"}}});
  expect_rescoring_equals_repeating(labels, logits, marks.masked_fill(marks == 2, NAN));
}

TEST(Bootstrap, RescoresBoxesAsIfTheImagesWereRepeated) {
  Random random(/*seed=*/2, Purpose::kDraw);
  std::vector<detection::ScoredImage> images(30);
  for (detection::ScoredImage& image : images) {
    for (int64_t left = random.below(6); left > 0; --left) {
      const double side = random.uniform(10, 150);
      const detection::LabelledBox truth{.box = {random.uniform(0, 200), random.uniform(0, 200), side, side},
                                         .crowd = random.below(8) == 0,
                                         .label = random.below(2)};
      image.truth.push_back(truth);
      for (int64_t guesses = random.below(4); guesses > 0; --guesses) {
        image.detections.push_back({.label = truth.label, .box = truth.box, .score = random.uniform()});
        image.detections.back().box[0] += side * random.uniform(0, 0.5);
      }
    }
  }

  const std::vector<int32_t> draws = some_draws(std::ssize(images));
  std::vector<detection::ScoredImage> repeated;
  for (size_t i = 0; i < images.size(); ++i) repeated.insert(repeated.end(), draws[i], images[i]);

  const std::map<int64_t, std::string> classes{{0, "a"}, {1, "b"}};
  expect_same_scores(detection::rescore_boxes(images, classes, 0.5)(draws),
                     detection::score_boxes(repeated, classes, 0.5));
}

TEST(Bootstrap, RescoresPicksAsIfTheWellsWereRepeated) {
  Random random(/*seed=*/3, Purpose::kDraw);
  const std::vector<int32_t> draws = some_draws(/*samples=*/8);
  std::array<std::vector<detection::PlanePick>, 2> once, repeated;  // The true picks, and the predicted ones.
  for (int32_t row = 0; row < std::ssize(draws); ++row) {
    for (size_t i = 0; i < 20; ++i) {
      const detection::PlanePick pick{.well = std::to_string(row),
                                      .depth = random.uniform(),
                                      .dip = random.uniform(0, 9),
                                      .azimuth = random.uniform(0, 40),
                                      .name = random.below(2) == 0 ? "bed" : "fracture",
                                      .row = row};
      once.at(i % 2).push_back(pick);
      for (int32_t copy = 0; copy < draws[row]; ++copy)
        repeated.at(i % 2).emplace_back(pick).well += std::string(copy, '+');
    }
  }
  expect_same_scores(detection::rescore_picks(once[0], once[1])(draws),
                     detection::score_picks(repeated[0], repeated[1]));
}

/// How often the interval of ROC-AUC holds the true value. Each of 60 patients has 5 images that resemble each other.
double coverage_of_roc_auc(bool resamples_patients) {
  constexpr int64_t kTrials = 300, kPatients = 60, kImages = 5;
  const double truth =
      std::erfc(-0.5) / 2;  // The classes' scores are normal, with a variance of 1 and a distance of 1.

  std::vector<RowSet> sets(resamples_patients ? kPatients : kPatients * kImages);
  for (int64_t row = 0; row < kPatients * kImages; ++row) sets[resamples_patients ? row / kImages : row].push_back(row);

  at::manual_seed(0);
  double covered = 0;
  for (int64_t trial = 0; trial < kTrials; ++trial) {
    const Tensor is_ill = at::randint(2, {kPatients, 1}, at::kDouble).expand({kPatients, kImages});
    const Tensor scores = is_ill + 0.8 * at::randn({kPatients, 1}) + 0.6 * at::randn({kPatients, kImages});
    const LabelCounter counter(is_ill.flatten(), scores.flatten());
    const Rescorer rescorer = [&](Draws draws) { return Json{{"auc", counter.tally(draws).ranking.roc_auc}}; };

    const Json metrics = rescorer(each_once(kPatients * kImages));
    const Json ends = bootstrap_intervals(metrics, rescorer, sets, {.resamples = 400}, /*threads=*/1).at("auc");
    if (ends[0] <= truth && truth <= ends[1]) ++covered;
  }
  return covered / kTrials;
}

TEST(Bootstrap, IntervalsOverGroupsCoverTheTruthAndThoseOverSamplesWouldNot) {
  const double over_groups = coverage_of_roc_auc(/*resamples_patients=*/true);
  const double over_samples = coverage_of_roc_auc(/*resamples_patients=*/false);
  RecordProperty("coverage", fmt::format("{} and {}", over_groups, over_samples));
  EXPECT_NEAR(over_groups, 0.95, 0.035);  // Three standard errors of 300 trials.
  EXPECT_LT(over_samples, 0.85);
}

TEST(Bootstrap, WidensAnIntervalToHoldTheValueItself) {
  constexpr int64_t kSamples = 50;
  std::vector<RowSet> sets(kSamples);
  for (int64_t row = 0; row < kSamples; ++row) sets[row] = {row};

  // A resample leaves out about 1 / e of the samples, and the split itself leaves out none.
  const Rescorer rescorer = [](Draws draws) {
    const double left_out = static_cast<double>(std::ranges::count(draws, 0)) / kSamples;
    return Json{{"left_out", left_out}, {"drawn", 1 - left_out}};
  };
  const Json intervals = bootstrap_intervals(rescorer(each_once(kSamples)), rescorer, sets, {}, /*threads=*/1);
  EXPECT_EQ(intervals.at("left_out")[0], 0.0);
  EXPECT_EQ(intervals.at("drawn")[1], 1.0);
  EXPECT_GT(intervals.at("left_out")[1], std::exp(-1));
}

TEST(Bootstrap, GivesNoIntervalForCountsTheBaselineOrWhatIsMostlyUndefined) {
  const Rescorer rescorer = [](Draws draws) {
    Json metrics = {{"count", 3}, {"baseline", {{"first", 0.5}}}, {"first", 1.0 * draws[0]}};
    if (draws[0] > 1) metrics["by_class"]["rare"]["first"] = 1.0;
    return metrics;
  };
  const Json metrics = rescorer(std::vector{2, 0, 1});
  const Json intervals = bootstrap_intervals(metrics, rescorer, {{0}, {1}, {2}}, {}, /*threads=*/2);
  EXPECT_EQ(to_text(intervals), R"({"first":[0.0,3.0]})");
  EXPECT_EQ(intervals, bootstrap_intervals(metrics, rescorer, {{0}, {1}, {2}}, {}, /*threads=*/1));
}

}  // namespace
}  // namespace lockstep
