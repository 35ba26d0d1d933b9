// Every metric of the heads, against values that are worked out by hand. A metric with no such value fails.
#include "heads/metrics.h"

#include <gmock/gmock.h>

#include <cmath>

#include "heads/regression.h"
#include "support/scratch.h"

namespace lockstep {
namespace {

/// Each truth ends with a missing value, which must not count.
void expect_target_metrics(std::span<const TargetMetric> table, const std::vector<double>& truth,
                           const std::vector<double>& predicted, const std::map<std::string, double>& expected) {
  const Json found = score_target(table, at::tensor(truth), at::tensor(predicted));
  for (const TargetMetric& row : table) {
    ASSERT_TRUE(expected.contains(row.name)) << "add the value of " << row.name << " to this test";
    EXPECT_NEAR(found.at(row.name).get<double>(), expected.at(row.name), 1e-12) << row.name;
  }
}

TEST(HeadMetrics, OfClasses) {
  expect_target_metrics(class_metrics(), {0, 2, 1, 2, NAN}, {0, 1, 1, 2, 0}, {{"accuracy", 3.0 / 4}});
}

TEST(HeadMetrics, OfLabels) {
  // From the highest logit down, the labels are 1, 0, 1, 1, 0.
  expect_target_metrics(
      label_metrics(), {1, 0, 1, 0, 1, NAN}, {3, 2, 1, -2, -1, 9},
      {{"roc_auc", 4.0 / 6}, {"average_precision", (1 + 2.0 / 3 + 3.0 / 4) / 3}, {"accuracy", 3.0 / 5}});
}

TEST(HeadMetrics, OfRegression) {
  // The errors are 1, -2, 0 and 4. The truth has the mean 3, and its squared deviations add up to 14.
  expect_target_metrics(regression_metrics(), {1, 2, 3, 6, NAN}, {2, 0, 3, 10, 99},
                        {{"rmse", std::sqrt(21.0 / 4)}, {"mae", 7.0 / 4}, {"r2", 1 - 21.0 / 14}});
}

TEST(HeadMetrics, EveryRegressionMetricThatIsReportedCanChooseTheBestWeights) {
  const OwnLoss none{Scope({})};
  const TargetScaling scaling(Scope(config_from({"target_mean=[0, 0]", "target_std=[1, 100]"})));
  const RegressionHead head({"l1", none}, {.all = {"a", "b"}}, scaling);
  const Tensor truth = at::tensor({1.0, 100.0, 3.0, 300.0}).view({2, 2});

  Json scores = head.score({{"truth", truth}, {"output", truth + at::tensor({1.0, 200.0})}});
  EXPECT_EQ(scores.at("scaled_mae"), 1.5);
  scores.erase("by_target");

  std::vector<std::string> reported;
  for (const auto& [name, value] : scores.items()) reported.push_back(name);
  EXPECT_THAT(names_of(head.metrics()), ::testing::UnorderedElementsAreArray(reported));
  EXPECT_EQ(head.metrics()[0].name, "scaled_mae");
}

}  // namespace
}  // namespace lockstep
