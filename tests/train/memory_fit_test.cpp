#include "train/memory_fit.h"

#include "support/stepper.h"
#include "support/toy_task.h"

namespace lockstep {
namespace {

/// Runs out of memory on more than `most` samples, but only after it has moved a statistic.
struct GreedyTask : toy::TaskForTraining {
  explicit GreedyTask(int64_t most) : most(most) {}

  Tensor loss(const TensorMap& batch, const Tensor&) override {
    statistic += 1;
    TORCH_CHECK_WITH(OutOfMemoryError, batch.at("x").size(0) <= most, "out of memory");
    return (weight * batch.at("x")).sum().view(1);
  }

  int64_t most;
  Tensor weight = module.register_parameter("weight", at::ones(1));
  Tensor statistic = module.register_buffer("statistic", at::zeros(1));
};

TEST(MemoryFit, TakesTheLargestEvenPartThatFitsAndChangesNothingElse) {
  for (const auto& [most, expected] : {std::pair(16, 16), {15, 8}, {7, 6}, {5, 4}, {0, 1}}) {
    const TaskKinds tasks =
        toy::tasks_with(toy::inputs(), toy::targets(), [limit = most] { return std::make_unique<GreedyTask>(limit); });
    Stepper stepper(tasks, {"task=toy", "data={path: /, split: none}", "train.batch_size=16"});
    fit_micro_batch(stepper.job, stepper.group);
    EXPECT_EQ(stepper.job.plan.size_of(0, 0), expected);
    EXPECT_EQ(stepper.config.resolved()["train"]["micro_batch_size"], expected);
    EXPECT_FALSE(stepper.job.model.buffers().any().item<bool>());
  }
}

}  // namespace
}  // namespace lockstep
