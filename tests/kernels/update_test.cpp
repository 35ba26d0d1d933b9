#include "kernels/update.h"

#include "cpu/oracle.h"

namespace lockstep {
namespace {

struct UpdateCase {
  kernels::UpdateRule rule;
  int state;
  bool clips_and_averages;
};

/// The state, and how far the parameters and the average have moved, after steps of which two are skipped.
std::vector<Tensor> run_updates(const UpdateCase& test, at::TensorOptions options, Backend backend) {
  constexpr int64_t kCount = 1028;
  at::manual_seed(3);
  const Tensor start = (at::randn(kCount) / 4).to(options), updates = at::zeros({}, options.dtype(at::kFloat));
  UpdateInputs in{.parameters = start.clone(), .weight_decay = 0.1, .updates = updates, .average_share = 0.25};
  for (int i = 0; i < test.state; ++i) in.state.push_back(at::zeros_like(start));
  if (test.clips_and_averages) in.average = start.clone();
  for (int step = 0; step < 6; ++step) {
    const bool skip = step % 3 == 0;
    in.gradients = (at::randn(kCount) * (skip ? NAN : 9.0F / static_cast<float>(step * step))).to(options);
    in.rate = at::full({}, 0.125 * step, options);
    in.skip = at::full_like(updates, skip ? 1 : 0);
    if (test.clips_and_averages) in.divisor = at::full({}, 1.5 + step, options);
    updates.add_(1 - in.skip);
    update(test.rule, in, backend);
  }
  in.state.push_back(in.parameters - start);
  if (test.clips_and_averages) in.state.push_back(in.average - start);
  return in.state;
}

void expect_updates_like_the_twin(at::Device device, Backend backend) {
  using enum kernels::UpdateRule::Kind;
  const std::vector<UpdateCase> cases{{{kSgd, 0, 0.3}, 0, false},
                                      {{kSgd, 0.9, 0.3}, 1, true},
                                      {{kSgd, 0.9, 0, true}, 1, false},
                                      {{kAdam, 0.9, 0, false, 0.999, 1e-2}, 2, true},
                                      {{kAdam, 0, 0, false, 0.5, 1e-2}, 3, false},
                                      {{kAdamW, 0.8, 0, false, 0.9999, 1e-8}, 2, true}};
  for (size_t i = 0; i < cases.size(); ++i) {
    const auto actual = run_updates(cases[i], at::device(device).dtype(at::kFloat), backend),
               expected = run_updates(cases[i], at::kDouble, Backend::kTwin);
    for (size_t j = 0; j < actual.size(); ++j)
      EXPECT_LT(relative_error(actual[j], expected[j]), rounding_of(at::kFloat)) << "tensor " << j << " of case " << i;
  }
}

TEST_F(KernelTest, UpdateMatchesItsTwin) { expect_updates_like_the_twin(device, Backend::kKernel); }

TEST(Update, CpuKernelMatchesItsTwin) {
  on_every_instruction_set([] { expect_updates_like_the_twin(at::kCPU, Backend::kLoop); });
}

}  // namespace
}  // namespace lockstep
