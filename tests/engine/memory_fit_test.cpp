#include "step/memory_fit.h"

#include "support/stepper.h"
#include "support/toy_task.h"

namespace lockstep {
namespace {

/// Runs out of memory on more than `most` samples, but only after it has moved a statistic.
struct GreedyNetwork : toy::Network {
  GreedyNetwork(int64_t most, std::string words) : most(most), words(std::move(words)) {}

  Tensor summed_terms(const TensorMap& batch) override {
    statistic += 1;
    TORCH_CHECK_WITH(OutOfMemoryError, !words.empty() || batch.at("x").size(0) <= most, "");
    TORCH_CHECK(batch.at("x").size(0) <= most, words);
    return (weight * batch.at("x")).sum().view(1);
  }

  int64_t most;
  std::string words;  ///< Of the error; if empty, it is LibTorch's own kind.
  Tensor weight = module.register_parameter("weight", at::ones(1));
  Tensor statistic = module.register_buffer("statistic", at::zeros(1));
};

TaskKinds greedy_tasks(int64_t most, const std::string& words = {}) {
  return toy::tasks_with(toy::inputs(), toy::targets(), [=] { return std::make_shared<GreedyNetwork>(most, words); });
}

TEST(MemoryFit, TakesTheLargestEvenPartThatFitsAndChangesNothingElse) {
  for (const auto& [most, expected] : {std::pair(16, 16), {15, 8}, {7, 6}, {5, 4}, {0, 1}}) {
    const TaskKinds tasks = greedy_tasks(most);
    Stepper stepper(tasks, {"task=toy", "data={path: /, split: none}", "train.batch_size=16"});
    fit_batches(stepper.job, stepper.group, {});
    EXPECT_EQ(stepper.job.plan.size_of(0, 0), expected);
    EXPECT_EQ(stepper.job.identity().config["train"]["micro_batch_size"], expected);
    EXPECT_FALSE(stepper.job.model.buffers().any().item<bool>());
  }
}

TEST(MemoryFit, KnowsHowEachLibraryRunsOutAndLetsOtherErrorsPass) {
  const auto fitted = [](const char* words) {
    const TaskKinds tasks = greedy_tasks(8, words);
    Stepper stepper(tasks, {"task=toy", "data={path: /, split: none}", "train.batch_size=16"});
    fit_batches(stepper.job, stepper.group, {});
    return stepper.job.plan.size_of(0, 0);
  };
  for (const char* words :
       {"CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED", "cuFFT error: CUFFT_ALLOC_FAILED",
        "GET was unable to find an engine to execute this computation"})
    EXPECT_EQ(fitted(words), 8) << words;
  EXPECT_THROW(fitted("the shapes differ"), c10::Error);
}

TEST(MemoryFit, HalvesTheBatchOfAnEvaluation) {
  const TaskKinds tasks = greedy_tasks(3);  // Two samples, and perhaps a row of padding.
  Stepper stepper(tasks, {"task=toy", "data={path: /, split: random, val_fraction: 0.5}", "train.batch_size=2"});
  fit_batches(stepper.job, stepper.group, {});
  EXPECT_EQ(stepper.job.eval_batch_size, 2);
  EXPECT_FALSE(stepper.job.model.buffers().any().item<bool>());
}

}  // namespace
}  // namespace lockstep
