// Whole runs in this process, on each device. scripts/gpu-check relies on these.
#include "commands/commands.h"
#include "core/console.h"
#include "core/text.h"
#include "formats/safetensors.h"
#include "support/devices.h"
#include "support/same_bits.h"
#include "support/scratch.h"
#include "support/toy_task.h"
#include "tasks/registry.h"

namespace lockstep {
namespace {

class WholeRun : public OnEachDevice {
 protected:
  /// Trains in the folder `name`, and returns its last checkpoint.
  Checkpoint train(const TaskKinds& tasks, const std::string& name, const std::vector<std::string>& overrides,
                   const Placement& placement = {}) {
    return train_to_the_end({tasks, placement, GetParam()}, scratch / name, overrides);
  }

  Checkpoint classify(const std::string& name, const std::vector<std::string>& more, const Placement& placement = {}) {
    return train(all_tasks(), name, scratch.tiny_classification(more), placement);
  }

  void expect_exact(const std::string& name, const std::vector<std::string>& overrides) {
    SCOPED_TRACE(name);
    std::vector<std::string> shorter = overrides;
    shorter.emplace_back("train.duration=5 steps");
    train(all_tasks(), name + "resumed", shorter);
    expect_same_bits(train(all_tasks(), name + "resumed", overrides), train(all_tasks(), name, overrides));
  }

  static std::vector<std::string> toy_config(std::vector<std::string> more) {
    more.insert(more.begin(),
                {"task=toy", "data={path: /, split: none}", "optimizer={lr: 0.1, momentum: 0, weight_decay: 0}",
                 "schedule=constant", "train={batch_size: 16, duration: 3 steps, deterministic: true}"});
    return more;
  }
};
INSTANTIATE_ON_EACH_DEVICE(WholeRun);

TEST_P(WholeRun, RunningAheadChangesNothing) {
  for (const std::string precision : {"fp32", "bf16", "fp16"}) {
    SCOPED_TRACE(precision);
    const std::string setting = "train.precision=" + precision;
    expect_same_bits(classify(precision + "-ahead", {setting, "train.run_ahead=3"}),
                     classify(precision + "-plain", {setting, "train.run_ahead=0"}));
  }
}

TEST_P(WholeRun, ResumedEqualsUnbroken) {
  for (const std::string resident : {"data.resident=true", "data.resident=false"}) {
    classify(resident + "-resumed", {resident, "optimizer=adamw", "train.duration=5 steps"});
    expect_same_bits(classify(resident + "-resumed", {resident, "optimizer=adamw"}),
                     classify(resident, {resident, "optimizer=adamw"}));
  }
}

TEST_P(WholeRun, GraphsResumedEqualUnbroken) {
  for (const auto& variant : Scratch::graph_variants()) expect_exact(variant[0], scratch.tiny_molecules(variant));
}

TEST_P(WholeRun, DetectorsResumedEqualUnbroken) {
  for (const auto& variant : Scratch::detection_variants()) expect_exact(variant[0], scratch.tiny_detection(variant));
}

TEST_P(WholeRun, SegmentersResumedEqualUnbroken) {  // They resume on each side of the thaw.
  for (const auto& variant : Scratch::nuclei_variants()) expect_exact(variant[0], scratch.tiny_nuclei(variant));
}

TEST_P(WholeRun, OneRankThroughItsBackEndEqualsNone) {
  for (const std::string mode : {"train.deterministic=true", "train.deterministic=false"}) {
    Checkpoint through;
    const auto config = toy_config({mode, "train.micro_batch_size=6"});
    run_as_ranks(
        1, [&](const Placement& placement) { through = train(toy::tasks(), mode + "-group", config, placement); });
    expect_same_bits(through, train(toy::tasks(), mode, config));
  }
}

TEST_P(WholeRun, SlicesThatSetOffDuringThePassGiveTheSameSum) {
  const std::vector<std::string> config{"train.deterministic=false", "model.dropout=0",
                                        "train.precision=fp64",      "train.duration=4 steps",
                                        "train.slice_size=500",      "optimizer.decay_norms_and_biases=false",
                                        "model.frozen_for=1 step"};
  Checkpoint sliced;
  run_as_ranks(1, [&](const Placement& placement) { sliced = classify("sliced", config, placement); });
  for (const auto& [name, tensor] : classify("whole", config).model)
    EXPECT_LT(relative_error(sliced.model.at(name), tensor), 1e-10) << name;
}

TEST_P(WholeRun, OneStepAgreesWithFloat64OnTheCpu) {
  const auto config = [&](const char* precision) {
    return scratch.tiny_classification({precision, "model.dropout=0", "train.duration=1 step"});
  };
  train_run({all_tasks(), {}, "cpu"}, {.out = scratch / "reference", .overrides = config("train.precision=fp64")});
  const Checkpoint reference = Checkpoint::read(checkpoint_path(scratch / "reference", 1));
  for (const auto& [name, tensor] : train(all_tasks(), "run", config("train.precision=fp32")).state) {
    EXPECT_LT(relative_error(tensor, reference.state.at(name)), 1e-4) << name;  // The velocity: the clipped gradient.
  }
}

TEST_P(WholeRun, FastGraphStepsAgreeWithFloat64OnTheCpu) {
  for (const auto& variant : Scratch::graph_variants()) {
    // Unlike atoms can tie for a maximum. The gradient does not exist there, and rounding picks a side.
    const auto config = [&](const char* precision) {
      return scratch.tiny_molecules({variant[0], variant[1], precision, "model.dropout=0", "model.pooling=sum",
                                     "optimizer={name: sgd, lr: 0}", "train.deterministic=false",
                                     "train.micro_batch_size=8"});
    };
    const fs::path folder = scratch / (variant[0] + "reference");
    train_run({all_tasks(), {}, "cpu"}, {.out = folder, .overrides = config("train.precision=fp64")});
    const auto velocity = [](const Checkpoint& checkpoint) {
      std::vector<Tensor> parts;
      for (const auto& [name, tensor] : checkpoint.state) {
        if (name.starts_with("optimizer/momentum")) parts.push_back(tensor.flatten());
      }
      return at::cat(parts);
    };
    EXPECT_LT(relative_error(velocity(train(all_tasks(), variant[0], config("train.precision=fp32"))),
                             velocity(Checkpoint::read(checkpoint_path(folder, 12)))),
              1e-4)
        << variant[0];
  }
}

TEST_P(WholeRun, LossIsDividedByTheCountOverAllMicroBatches) {
  const Tensor known = toy::targets().isfinite(), x = toy::inputs().index({known}), y = toy::targets().index({known});
  Tensor weight = at::ones(toy::kFeatures);
  for (int step = 0; step < 3; ++step) {
    const Tensor errors = x.mv(weight) + 0.5 - y;
    weight = weight - 0.1 * x.t().mv(2 * errors + errors.sign()) / y.numel();
  }
  for (const std::string size : {"16", "4", "1"}) {
    const Checkpoint run = train(toy::tasks(), size, toy_config({"train.micro_batch_size=" + size}));
    EXPECT_LT(relative_error(run.model.at("weight"), weight), 1e-6) << size;
    EXPECT_EQ(run.model.at("frozen").item<double>(), 0.5);
    EXPECT_TRUE(run.model.at("unused").equal(at::ones(2)));
    EXPECT_EQ(run.state.at("task/known_so_far").item<double>(), 3 * y.numel());
  }
}

TEST_P(WholeRun, ANonFiniteStepChangesNothingAndNamesItsSample) {
  const auto config = [](const char* duration, const char* sam = "optimizer.sam=none") {
    return toy_config({"poison=2", sam, "train.micro_batch_size=1", "train.ema_decay=0.5", "train.clip_norm=1",
                       "optimizer.momentum=0.9", "optimizer.dampening=0.5", duration});
  };
  const Checkpoint after = train(toy::tasks(), "run", config("train.duration=2 steps"));
  expect_same_bits(after, train(toy::tasks(), "start", config("train.duration=0 steps")));
  expect_same_bits(after, train(toy::tasks(), "sam", config("train.duration=2 steps", "optimizer.sam=sam")));
  EXPECT_EQ(after.progress.position, 32);
  EXPECT_EQ(read_file(scratch / "run/skipped.csv"), "step,sample\n1,row2\n2,row2\n");
}

TEST_P(WholeRun, ANonFiniteSecondPassChangesNothing) {
  const Checkpoint after = train(toy::tasks(), "run", toy_config({"optimizer.sam=sam", "optimizer.rho=1e30"}));
  expect_same_bits(after, train(toy::tasks(), "start", toy_config({"train.duration=0 steps"})));
  EXPECT_EQ(after.progress.skipped_steps, 3);
}

class RanksOnCpu : public WholeRun {};
INSTANTIATE_TEST_SUITE_P(On, RanksOnCpu, ::testing::Values("cpu"));

TEST_P(RanksOnCpu, CountsAndSkipsAreSharedByRanksWithAndWithoutWork) {
  const auto config = [](const char* poison) {
    return toy_config(
        {poison, "train.batch_size=4", "train.micro_batch_size=2", "train.duration=8 steps", "train.threads=1"});
  };
  for (const char* poison : {"poison=null", "poison=9"}) {
    const Checkpoint alone = train(toy::tasks(), poison, config(poison));
    EXPECT_EQ(alone.progress.skipped_steps, std::string(poison) == "poison=9" ? 2 : 0);
    for (const int64_t ranks : {2, 3}) {
      run_as_ranks(ranks, [&](const Placement& placement) {
        expect_same_bits(train(toy::tasks(), fmt::format("{}-{}", poison, ranks), config(poison), placement), alone);
      });
    }
  }
}

}  // namespace
}  // namespace lockstep
