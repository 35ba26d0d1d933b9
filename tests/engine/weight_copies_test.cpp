#include "kernels/weight_copies.h"

#include <torch/csrc/autograd/autograd.h>

#include "support/stepper.h"
#include "tasks/registry.h"

namespace lockstep {
namespace {

class CopiedWeights : public OnEachDevice {
 protected:
  static void expect_the_bits_of_autocast(const std::vector<std::string>& overrides) {
    RunConfig config(Scope(config_from(overrides)), all_tasks());
    const Device device(GetParam(), 0);
    Job job(config, device, {});
    job.place_data();
    SampleStream stream = job.stream();
    const TensorMap loaded = map_tensors(job.dataset->load(job.plan.pick(stream, job.clock(), 0)),
                                         [&](const Tensor& tensor) { return tensor.to(device.get()); });
    const TensorMap batch = job.model.conform(job.dataset->prepare(loaded));
    const int64_t count_size = job.task.objective->description.count_size;
    const auto trained = job.model.trained() | std::views::values;
    const auto gradients = [&](std::optional<at::ScalarType> type) {
      device.seed(0);
      const Tensor before = job.model.flat().clone();
      Tensor loss;
      {
        const Autocast autocast(job.model.precision(), device.get().type());
        const WeightCopies copies(job.model.parameters(), type);
        loss = job.loss(batch, job.model.counters().new_ones(std::max<int64_t>(1, count_size))).terms.sum();
      }
      auto found = torch::autograd::grad({loss}, std::vector(trained.begin(), trained.end()));
      job.model.flat().copy_(before);
      return found;
    };
    const std::vector<Tensor> plain = gradients(std::nullopt), copied = gradients(at::kBFloat16);
    EXPECT_GT(std::ranges::count(copied, at::kBFloat16, &Tensor::scalar_type), std::ssize(copied) / 4);
    for (size_t i = 0; i < plain.size(); ++i) EXPECT_TRUE(copied[i].to(at::kFloat).equal(plain[i])) << i;
  }
};
INSTANTIATE_ON_EACH_DEVICE(CopiedWeights);

TEST_P(CopiedWeights, GiveTheGradientsOfAutocastAndLeaveThemIn16Bits) {
  expect_the_bits_of_autocast(scratch.tiny_classification({"train.precision=bf16"}));
  expect_the_bits_of_autocast(scratch.tiny_detection({"train.precision=bf16"}));
  expect_the_bits_of_autocast(scratch.tiny_nuclei({"train.precision=bf16"}));
}

}  // namespace
}  // namespace lockstep
