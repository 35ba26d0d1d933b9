#include "data/sample_stream.h"

#include <gtest/gtest.h>

namespace lockstep {
namespace {

TEST(SampleStream, EachBatchComesFromOneSetAndSamplesByTheirWeights) {
  const std::vector<WeightedSet> sets{{{0, 1, 2}, {1, 1, 4}}, {{3}, {0.5}}};
  SampleStream stream(sets, 4, 7);
  const Tensor batches = at::tensor(stream.take(0, 40'000).ids).view({-1, 4});
  EXPECT_TRUE((batches == 3).all(1).equal((batches == 3).any(1)));
  EXPECT_TRUE((batches.flatten().bincount() / 40'000.0).allclose(at::tensor({0.125F, 0.0F, 0.375F, 0.5F}), 0.05));
  EXPECT_TRUE(at::tensor(SampleStream(sets, 4, 7).take(402, 6).ids).equal(batches.flatten().narrow(0, 402, 6)));
}

}  // namespace
}  // namespace lockstep
