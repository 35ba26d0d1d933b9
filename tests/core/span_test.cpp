#include "core/config/span.h"

#include <gtest/gtest.h>

#include <set>

#include "core/clock.h"

namespace lockstep {
namespace {

TEST(Span, ReadsTheWaysThatPeopleWriteOne) {
  EXPECT_EQ(Span::parse("200 steps"), Span::steps(200));
  EXPECT_EQ(Span::parse("2e3 Steps"), Span::steps(2000));
  EXPECT_EQ(Span::parse("1epoch"), Span::epochs(1));
  EXPECT_EQ(Span::parse("0.5  epochs"), Span::epochs(0.5));
  EXPECT_EQ(Span::parse("2 hours"), Span::minutes(120));
  EXPECT_EQ(Span::parse("Never"), Span{});
  for (const char* text : {"", "10", "steps", "1.5 steps", "-1 steps", "3 days", "1e30 steps", "1 2 steps"}) {
    EXPECT_EQ(Span::parse(text), std::nullopt) << text;
  }
}

TEST(Span, ReadsBackWhatItWrites) {
  for (const Span& span :
       {Span{}, Span::steps(1), Span::steps(1'000'000'000), Span::epochs(0.3), Span::minutes(0.5), Span::minutes(90)}) {
    EXPECT_EQ(Span::parse(span.text()), span) << span.text();
  }
}

TEST(Clock, AnEpochEndsWithTheStepThatTakesItsLastSample) {
  std::vector<int64_t> ends;
  for (Clock clock{0, 0, StepSizes({4}), 10}; clock.step <= 10; clock.advance()) {
    if (clock.completes(Span::epochs(1))) ends.push_back(clock.step);
    EXPECT_EQ(clock.steps_until(Span::epochs(1)), 3) << "seen from step " << clock.step;
    EXPECT_EQ(clock.steps_until(Span::epochs(2)), 5) << "seen from step " << clock.step;
  }
  EXPECT_EQ(ends, (std::vector<int64_t>{3, 5, 8, 10}));
}

TEST(Clock, StepsOfSeveralSizesAgreeWithCountingThemOneByOne) {
  const std::vector<int64_t> sizes{7, 2, 11};
  const Clock start{0, 0, StepSizes(sizes, 5), 9};
  std::set<std::vector<int64_t>> orders;
  std::vector<int64_t> order;
  for (int64_t step = 0, position = 0; step < 120; ++step) {
    const int64_t before = std::exchange(position, position + sizes[order.emplace_back(start.sizes.variant(step))]);
    ASSERT_EQ(start.at(step + 1).position, position);
    ASSERT_EQ(start.at(step + 1).completes(Span::epochs(1)), position / 9 > before / 9);
    for (int64_t epoch = before / 9 + 1; epoch <= position / 9; ++epoch)
      ASSERT_EQ(start.at(60).steps_until(Span::epochs(static_cast<double>(epoch))), step + 1);
    if (order.size() == sizes.size()) orders.insert(std::exchange(order, {}));
  }
  EXPECT_EQ(orders.size(), 6);
}

TEST(Clock, CountsEpochsInSamplesAfterTheBatchSizeChanged) {
  const Clock clock{.step = 5, .position = 20, .sizes = StepSizes({10}), .epoch_size = 10};
  EXPECT_EQ(clock.steps_until(Span::epochs(4)), 7);
}

}  // namespace
}  // namespace lockstep
