// Whole networks on the CPU's kernels, against the same networks on LibTorch's operators in float64.
#include "cpu/oracle.h"
#include "support/stepper.h"
#include "tasks/registry.h"

namespace lockstep {
namespace {

struct FirstStep {
  double loss;
  Tensor movement;  ///< Of the weights and the running statistics.
};

FirstStep take_first_step(std::vector<std::string> overrides, const char* precision) {
  overrides.insert(overrides.end(),
                   {precision, "optimizer={name: sgd, lr: 1, weight_decay: 0}", "schedule.warmup=0 steps"});
  Stepper stepper(all_tasks(), overrides);
  const Tensor before = stepper.job.model.flat().clone();
  const StepResult result = stepper.step.read(stepper.run(stepper.load()));
  return {result.losses[0][0], stepper.job.model.flat() - before};
}

/// One ReLU that rounding puts on the other side moves a gradient by about a thousandth. A wrong layer moves it wholly.
void expect_the_step_of_float64(const std::vector<std::string>& overrides) {
  SCOPED_TRACE(overrides.back());
  const FirstStep wanted = take_first_step(overrides, "train.precision=fp64"),
                  found = take_first_step(overrides, "train.precision=fp32");
  EXPECT_NEAR(found.loss / wanted.loss, 1, 5e-5);
  EXPECT_LT(relative_error(found.movement, wanted.movement), 5e-3);
}

TEST(CpuNetworks, ClassifiersTakeTheStepOfFloat64) {
  const Scratch scratch;
  for (const std::string model : {"resnet10", "affnet_et", "efficientnet_b0"})
    expect_the_step_of_float64(scratch.tiny_classification(
        {"data.image_size=72", "model.dropout=0", "augment=[flip]", "model.width=null", "model.name=" + model}));
}

TEST(CpuNetworks, DetectorsTakeTheStepOfFloat64) {
  const Scratch scratch;
  for (const char* norms : {"model.frozen_norms=true", "model.frozen_norms=false"})
    expect_the_step_of_float64(
        scratch.tiny_detection({"model.backbone={name: resnet10, width: 16, dilation: true}", norms}));
}

TEST(CpuNetworks, SegmentersTakeTheStepOfFloat64) {
  const Scratch scratch;
  expect_the_step_of_float64(
      scratch.tiny_nuclei({"model.decoder_widths=[24, 16, 16, 8, 8]", "model.backbone=convnextv2_atto"}));
}

}  // namespace
}  // namespace lockstep
