// What every CPU kernel must show: the values and gradients of a float64 oracle on each instruction set that this
// processor has, and the same bits on any number of threads.
#pragma once

#include <ATen/Parallel.h>
#include <c10/util/ScopeExit.h>

#include "kernels/cpu/choice.h"
#include "kernels/cpu/workers.h"
#include "support/same_function.h"

namespace lockstep {

/// Calls `check` under each instruction set.
inline void on_every_instruction_set(const std::function<void()>& check) {
  const auto restore = c10::make_scope_exit([before = cpu::instruction_set()] { cpu::use_instruction_set(before); });
  for (const cpu::InstructionSet& set : cpu::instruction_sets()) {
    SCOPED_TRACE(set.name);
    cpu::use_instruction_set(&set);
    check();
  }
}

/// What `compute` gives on one thread, after checking that more threads give the same bits. 64 workers also make the
/// kernels cut their work as they do on a large machine.
inline std::vector<Tensor> on_any_threads(const std::function<std::vector<Tensor>()>& compute) {
  const auto restore = c10::make_scope_exit([before = at::get_num_threads()] {
    at::set_num_threads(before);
    cpu::use_workers(before);
  });
  std::vector<Tensor> first;
  for (const auto& [libtorch_threads, workers] : {std::pair{1, 1}, {2, 3}, {1, 64}}) {
    at::set_num_threads(libtorch_threads);
    cpu::use_workers(workers);
    const std::vector<Tensor> found = compute();
    if (first.empty()) first = found;
    for (size_t i = 0; i < found.size(); ++i)
      EXPECT_TRUE(found[i].equal(first[i])) << "result " << i << " on " << workers << " workers";
  }
  return first;
}

/// The largest difference over the largest expected value, or the relative L2 error if that is more.
inline double worst_error(const Tensor& actual, const Tensor& expected) {
  const Tensor largest = (actual.to(at::kDouble) - expected).abs().max() / expected.abs().max().clamp_min(1e-300);
  return std::max(relative_error(actual, expected), largest.item<double>());
}

/// The gradient of each input, and then the output. Both operations start from the same random draws.
inline void expect_like_oracle(const Operation& actual, const Operation& oracle, const std::vector<Tensor>& inputs,
                               double tolerance) {
  const auto start = [&](std::optional<at::ScalarType> type) {
    std::vector<Tensor> leaves;
    leaves.reserve(inputs.size());
    for (const Tensor& input : inputs)
      leaves.push_back(input.to(type.value_or(input.scalar_type()), false, /*copy=*/true).requires_grad_());
    at::manual_seed(1);
    return leaves;
  };
  const std::vector<Tensor> wide = start(at::kDouble);
  const Tensor wanted_y = oracle(wide);
  at::manual_seed(2);
  const Tensor drawn = at::randn(wanted_y.sizes()) + 0.5;

  on_every_instruction_set([&] {
    Tensor dy;
    const std::vector<Tensor> found = on_any_threads([&] {
      const std::vector<Tensor> leaves = start(std::nullopt);
      const Tensor y = actual(leaves);
      // Within rounding of 0 a ReLU may fall on either side, and its slope there says nothing.
      dy = (drawn * ((y > 0) == (wanted_y > 0))).type_as(y);
      std::vector<Tensor> results = torch::autograd::grad({y}, leaves, {dy});
      results.push_back(y.detach());
      return results;
    });
    std::vector<Tensor> wanted = torch::autograd::grad({wanted_y}, wide, {dy.to(at::kDouble)}, /*retain_graph=*/true);
    wanted.push_back(wanted_y);
    for (size_t i = 0; i < found.size(); ++i) {
      ASSERT_EQ(found[i].sizes(), wanted[i].sizes());
      EXPECT_LT(worst_error(found[i], wanted[i]), tolerance) << "result " << i << " of " << inputs[0].sizes();
    }
  });
}

}  // namespace lockstep
