// A task with all that classification lacks: counts that vary, shapes in buckets, two loss terms, a parameter that is
// frozen, one that gets no gradient, and state of its own. It fits y = w . x + b where most y are missing.
#pragma once

#include "task/task.h"

namespace lockstep::toy {

inline constexpr int64_t kSamples = 16, kFeatures = 3;

/// [kSamples, kFeatures] and [kSamples]; NaN marks a missing target.
Tensor inputs();
Tensor targets();

/// A task that is never evaluated, with a loss over the targets that are known.
struct TaskForTraining : Task {
  torch::nn::Module& model() override { return module; }
  [[nodiscard]] std::vector<std::string> loss_terms() const override { return {"loss"}; }
  [[nodiscard]] int64_t count_size() const override { return 1; }
  [[nodiscard]] Tensor count(const TensorMap& batch) const override { return batch.at("known").sum(); }
  TensorMap evaluate(const TensorMap&, bool) override { return {}; }
  [[nodiscard]] Json score(const TensorMap&) const override { return {}; }
  [[nodiscard]] fs::path write_predictions(const fs::path& folder, const std::vector<std::string>&,
                                           const TensorMap&) const override {
    return folder;
  }

  torch::nn::Module module;
};

/// The registry of another `toy` task. Its batches are "x", "y" and "known"; only those of one target are padded.
TaskKinds tasks_with(const Tensor& x, const Tensor& y, const std::function<std::unique_ptr<Task>()>& make_task);

/// The registry of the one task `toy`. Its key `poison` names a sample whose input is infinite.
const TaskKinds& tasks();

}  // namespace lockstep::toy
