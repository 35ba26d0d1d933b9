#include "kernels/assignment.h"

namespace lockstep {
namespace {

/// The `Team` of assignment_solver.h on the CPU, where one thread solves a whole problem.
struct OneThread {
  static constexpr int kSize = 1;

  static int member() { return 0; }
  static void wait() {}
  static kernels::Candidate best(kernels::Candidate mine) { return mine; }
};

/// Allocates the workspace and the result, and lets `solve` fill them in.
Tensor assign_with(const Tensor& costs, const Tensor& counts,
                   const std::function<void(const kernels::Assignments&)>& solve) {
  const Tensor floats = costs.to(at::kFloat).contiguous();
  const Tensor used = counts.contiguous();
  const int64_t targets = costs.size(-2);
  const int64_t queries = costs.size(-1);
  const int64_t longer_side = std::max(targets, queries);
  const int64_t problems = costs.numel() / (targets * queries);

  const Tensor reals = costs.new_empty({problems, 3, longer_side}, at::kDouble);
  const Tensor indices = costs.new_empty({problems, 4, longer_side}, at::kInt);
  Tensor match = costs.new_empty(costs.select(-2, 0).sizes(), at::kLong);

  solve({.costs = floats.const_data_ptr<float>(),
         .counts = used.const_data_ptr<int64_t>(),
         .problems = problems,
         .images = counts.numel(),
         .targets = static_cast<int>(targets),
         .queries = static_cast<int>(queries),
         .reals = reals.data_ptr<double>(),
         .indices = indices.data_ptr<int32_t>(),
         .match = match.data_ptr<int64_t>()});
  return match;
}

}  // namespace

Tensor assign(const Tensor& costs, const Tensor& counts, Backend backend) {
  if (backend == Backend::kTwin) return plain_assign(costs, counts);
  if (backend == Backend::kKernel) {
    return assign_with(costs, counts, [&](const auto& all) { kernels::assign(all, stream_of(costs)); });
  }

  const auto solve = [](const kernels::Assignments& all) {
    for (int64_t problem = 0; problem < all.problems; ++problem) {
      kernels::AssignmentSolver<OneThread>(all, problem).solve();
    }
  };
  return assign_with(costs, counts, solve);
}

}  // namespace lockstep
