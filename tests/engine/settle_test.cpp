// Settling a config: whose value wins, and that nothing changes afterwards.
#include "support/stepper.h"
#include "tasks/registry.h"

namespace lockstep {
namespace {

TEST(Settle, ASettledConfigCannotBeChanged) {
  const Scratch scratch;
  Stepper stepper(all_tasks(), scratch.tiny_classification());
  const Json settled = stepper.config.resolved();
  EXPECT_EQ(settled["train"]["precision"], "fp32");

  stepper.run(stepper.load());
  EXPECT_THROW(stepper.config.train.precision.replace("bf16"), std::logic_error);
  EXPECT_EQ(stepper.config.resolved(), settled);
  EXPECT_EQ(*stepper.config.train.precision, "fp32");
}

TEST(Settle, WeightsAreWrittenWithoutThePathsOfAnyTaskAndGetThemBack) {
  const Scratch scratch;
  const Stepper stepper(all_tasks(),
                        scratch.tiny_detection({"data.images=" + (scratch / "").string(), "data.format=auto"}));
  const RunIdentity run = stepper.job.identity();
  write_file(scratch / "weights.safetensors",
             WeightsFile{.tensors = {{"w", at::ones(1)}}, .kind = "raw", .run = run}.encode());

  Json config = WeightsFile::read(scratch / "weights.safetensors").run.config;
  EXPECT_THAT(to_text(config), ::testing::Not(::testing::HasSubstr((scratch / "").parent_path().string())));
  restore_private_keys(config, run.config);
  EXPECT_EQ(config["data"]["images"], run.config["data"]["images"]);
  EXPECT_EQ(config["data"]["path"], run.config["data"]["path"]);
}

}  // namespace
}  // namespace lockstep
