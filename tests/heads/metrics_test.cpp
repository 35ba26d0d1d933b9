// Every metric of the heads, against values that are worked out by hand. A metric with no such value fails.
#include "heads/metrics.h"

#include <gmock/gmock.h>

#include <cmath>

#include "heads/one_class.h"
#include "heads/regression.h"
#include "support/scratch.h"
#include "task/bootstrap.h"

namespace lockstep {
namespace {

template <class Tally>
void expect_all_metrics(std::span<const MetricOf<Tally>> table, const Json& found,
                        const std::map<std::string, double>& expected) {
  for (const MetricOf<Tally>& row : table) {
    ASSERT_TRUE(expected.contains(row.name)) << "add the value of " << row.name << " to this test";
    EXPECT_NEAR(found.at(row.name).template get<double>(), expected.at(row.name), 1e-12) << row.name;
  }
}

Tensor doubles(const std::vector<double>& values) { return at::tensor(values); }

// Each truth ends with a missing value, which must not count.

TEST(HeadMetrics, OfClasses) {
  // The second sample is of class 2, and is taken for class 1.
  const Tensor probabilities =
      doubles({0.85, 0.1, 0.05, 0.1, 0.65, 0.25, 0.1, 0.62, 0.28, 0.2, 0.05, 0.75, 1, 0, 0}).view({5, 3});
  const Tensor truth = doubles({0, 2, 1, 2, NAN});
  const OwnLoss none{Scope({})};
  const OneClassHead head({"cross_entropy", none}, {.classes = {"a", "b", "c"}, .scores_top5 = true},
                          ClassScoresConfig(Scope({})));

  TensorMap rows = head.evaluate(probabilities.log(), truth.unsqueeze(1), RowsFor::kScores);
  rows["truth"] = truth;
  expect_all_metrics(class_metrics(), head.rescorer(rows)(each_once(5)),
                     {{"accuracy", 3.0 / 4},
                      {"balanced_accuracy", 2.5 / 3},
                      {"roc_auc", (1 + 2.0 / 3 + 3.0 / 4) / 3},
                      {"top5_accuracy", 1},
                      {"average_precision", (1 + 0.5 + (1 + 2.0 / 3) / 2) / 3},
                      {"sensitivity", 2.5 / 3},
                      {"specificity", (2 + 2.0 / 3) / 3},
                      {"precision", 2.5 / 3},
                      {"f1", (1 + 2.0 / 3 + 2.0 / 3) / 3},
                      {"brier", (0.035 + 0.995 + 0.2328 + 0.105) / 4},
                      {"ece", (0.15 + (0.65 + 0.62 - 1) + 0.25) / 4}});
}

TEST(HeadMetrics, OfLabels) {
  // From the highest probability down, the labels are 1, 0, 1, 1, 0.
  const LabelCounter counter(doubles({1, 0, 1, 0, 1, NAN}), doubles({0.95, 0.78, 0.72, 0.15, 0.25, 0.99}).logit());
  expect_all_metrics(label_metrics(), score_label(counter.tally(each_once(6))),
                     {{"roc_auc", 4.0 / 6},
                      {"average_precision", (1 + 2.0 / 3 + 3.0 / 4) / 3},
                      {"accuracy", 3.0 / 5},
                      {"balanced_accuracy", (2.0 / 3 + 0.5) / 2},
                      {"sensitivity", 2.0 / 3},
                      {"specificity", 0.5},
                      {"precision", 2.0 / 3},
                      {"f1", 2.0 / 3},
                      {"brier", (0.0025 + 0.6084 + 0.0784 + 0.0225 + 0.5625) / 5},
                      {"ece", (0.05 + 0.5 + 0.15 + 0.75) / 5}});
}

TEST(HeadMetrics, OfRegression) {
  // The errors are 1, -2, 0 and 4. The truth has the mean 3, and its squared deviations add up to 14.
  const Json found =
      score_amounts({"a"}, doubles({1, 2, 3, 6, NAN}).unsqueeze(1), doubles({2, 0, 3, 10, 99}).unsqueeze(1));
  expect_all_metrics(regression_metrics(), found.at("a"),
                     {{"rmse", std::sqrt(21.0 / 4)}, {"mae", 7.0 / 4}, {"r2", 1 - 21.0 / 14}});
}

TEST(HeadMetrics, ThePositiveClassIsTheOneThatIsNotCalledNormal) {
  const ClassScoresConfig config{Scope({})};
  EXPECT_EQ(config.positive_among({"0", "1"}), 1);
  const std::vector<std::pair<std::string, std::string>> positives_and_negatives{{"PNEUMONIA", "NORMAL"},
                                                                                 {"abnormal", "normal"},
                                                                                 {"glioma", "no_tumour"},
                                                                                 {"non-normal", "normal"},
                                                                                 {"covid", "noncovid"},
                                                                                 {"damaged", "undamaged"},
                                                                                 {"unhealthy", "healthy"},
                                                                                 {"cases", "controls"},
                                                                                 {"HER2+", "HER2-"},
                                                                                 {"KO", "WT"},
                                                                                 {"mutant", "wild type"},
                                                                                 {"drug", "vehicle"},
                                                                                 {"yes", "no"},
                                                                                 {"carcinoma_NOS", "normal"},
                                                                                 {"HER2-", "normal"},
                                                                                 {"AML_WT", "control"},
                                                                                 {"vehicle", "non-vehicle"}};
  for (const auto& [positive, negative] : positives_and_negatives) {
    EXPECT_EQ(config.positive_among({positive, negative}), 0) << positive;
    EXPECT_EQ(config.positive_among({negative, positive}), 1) << positive;
  }
  EXPECT_EQ(config.positive_among({"a", "b", "normal"}), std::nullopt);
}

TEST(HeadMetrics, EveryRegressionMetricThatIsReportedCanChooseTheBestWeights) {
  const OwnLoss none{Scope({})};
  const TargetScaling scaling(Scope(config_from({"target_mean=[0, 0]", "target_std=[1, 100]"})));
  const RegressionHead head({"l1", none}, {.all = {"a", "b"}}, scaling);
  const Tensor truth = at::tensor({1.0, 100.0, 3.0, 300.0}).view({2, 2});

  Json scores = head.rescorer({{"truth", truth}, {"output", truth + at::tensor({1.0, 200.0})}})(each_once(2));
  EXPECT_EQ(scores.at("scaled_mae"), 1.5);
  scores.erase("by_target");

  std::vector<std::string> reported;
  for (const auto& [name, value] : scores.items()) reported.push_back(name);
  EXPECT_THAT(names_of(head.metrics()), ::testing::UnorderedElementsAreArray(reported));
  EXPECT_EQ(head.metrics()[0].name, "scaled_mae");
}

}  // namespace
}  // namespace lockstep
