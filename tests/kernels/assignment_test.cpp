#include "kernels/assignment.h"

#include <numeric>

#include "support/devices.h"

namespace lockstep {
namespace {

/// By trying every pairing. `costs` is [targets, queries].
double least_cost(const Tensor& costs) {
  const Tensor wide = (costs.size(0) <= costs.size(1) ? costs : costs.t()).to(at::kDouble);
  const auto cost = wide.accessor<double, 2>();
  std::vector<int64_t> columns(wide.size(1));
  std::iota(columns.begin(), columns.end(), 0);
  double least = INFINITY;
  for (bool more = true; more; more = std::ranges::next_permutation(columns).found) {
    double total = 0;
    for (int64_t row = 0; row < wide.size(0); ++row) total += cost[row][columns[row]];
    least = std::min(least, total);
  }
  return least;
}

void expect_the_least_cost_of_all_pairings(Backend backend) {
  at::manual_seed(0);
  const Tensor counts = at::arange(8);
  for (const Tensor& costs : {at::randn({6, 8, 7, 5}), at::randint(3, {6, 8, 7, 5}).to(at::kFloat)}) {
    const Tensor match = assign(costs, counts, backend);
    for (int64_t problem = 0; problem < 48; ++problem) {
      const int64_t layer = problem / 8, used = problem % 8;
      const Tensor queries = (match[layer][used] >= 0).nonzero().flatten(),
                   targets = match[layer][used].index({queries});
      EXPECT_EQ(std::get<0>(at::_unique(targets)).numel(), std::min<int64_t>(used, 5));
      EXPECT_NEAR(costs[layer][used].index({targets, queries}).to(at::kDouble).sum().item<double>(),
                  least_cost(costs[layer][used].narrow(0, 0, used)), 1e-12);
    }
  }
}

TEST(Assignment, FindsTheLeastCostOfAllPairings) { expect_the_least_cost_of_all_pairings(Backend::kLoop); }
TEST(Assignment, TwinFindsTheLeastCostOfAllPairings) { expect_the_least_cost_of_all_pairings(Backend::kTwin); }

TEST(Assignment, EndsWhenCostsAreNotFinite) {
  for (const double bad : {double{NAN}, double{INFINITY}, -double{INFINITY}}) {
    for (const Backend backend : {Backend::kLoop, Backend::kTwin})
      EXPECT_EQ((assign(at::full({1, 3, 4}, bad), at::full(1, 3, at::kLong), backend) >= 0).sum().item<int64_t>(), 3);
  }
}

TEST_F(KernelTest, AssignmentEqualsTheCpuLoopTiesIncluded) {
  for (const auto& [targets, queries] : {std::pair(1, 1), std::pair(12, 25), std::pair(37, 100), std::pair(45, 33)}) {
    const Tensor counts = at::tensor({0, 1, targets / 2, targets}, at::kLong);
    const Tensor costs =
        at::stack({at::randn({4, targets, queries}), at::randint(4, {4, targets, queries}).to(at::kFloat)});
    costs[0][1].fill_(NAN);
    EXPECT_TRUE(assign(costs.to(device), counts.to(device), Backend::kKernel).cpu().equal(assign(costs, counts)))
        << targets;
  }
}

}  // namespace
}  // namespace lockstep
