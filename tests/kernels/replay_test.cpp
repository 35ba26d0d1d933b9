// A replayed step equals an uncaptured one: by CUDA graphs on a GPU, and on CPU by a recorder that really replays.
#include <c10/util/ScopeExit.h>

#include "commands/commands.h"
#include "core/console.h"
#include "kernels/assignment.h"
#include "kernels/update.h"
#include "step/step.h"
#include "support/devices.h"
#include "support/same_bits.h"
#include "support/scratch.h"
#include "support/toy_task.h"
#include "tasks/registry.h"

namespace lockstep {
namespace {

using ::testing::HasSubstr;

/// Counts the graphs and their replays.
struct CountingRecorder : Recorder {
  struct Counts {
    int graphs = 0;
    int replays = 0;  ///< Without the first of each graph, whose results are only compared.
  };

  explicit CountingRecorder(Counts& counts) : counts(counts) {}

  Work record(const Work& work) override {
    ++counts.graphs;
    return [&tally = counts, replay = inner->record(work), calls = 0]() mutable {
      if (calls++ > 0) ++tally.replays;
      replay();
    };
  }

  void run_in_pool(const Work& work) override { inner->run_in_pool(work); }

  Counts& counts;
  std::unique_ptr<Recorder> inner = kernel_recorder();
};

class Replay : public KernelTest {
 protected:
  void TearDown() override { cpu::use_instruction_set(cpu::instruction_sets().data()); }

  [[nodiscard]] std::string choice() const { return device.is_cuda() ? "cuda" : "cpu"; }
  std::unique_ptr<Recorder> recorder() { return std::make_unique<CountingRecorder>(counts); }

  /// On CPU the emulated kernels run, since our own for the CPU make no calls that could be recorded.
  Checkpoint train(const TaskKinds& tasks, std::vector<std::string> overrides, const char* capture) {
    overrides.insert(overrides.end(), {capture, "train.cpu_kernels=false"});
    return train_to_the_end({tasks, {}, choice(), 0, [this] { return recorder(); }}, scratch / fresh_token(),
                            overrides);
  }

  /// Returns the number of graphs.
  int expect_captured_equals_uncaptured(const std::vector<std::string>& overrides,
                                        const TaskKinds& tasks = all_tasks()) {
    SCOPED_TRACE(fmt::format("{}", overrides));
    counts = {};
    expect_same_bits(train(tasks, overrides, "train.capture=true"), train(tasks, overrides, "train.capture=false"));
    EXPECT_GT(counts.replays, 0);
    return counts.graphs;
  }

  Scratch scratch;
  CountingRecorder::Counts counts;
};

TEST_F(Replay, ClassifiersCapturedEqualUncaptured) {
  for (const std::string precision : {"fp32", "bf16", "fp16"})
    expect_captured_equals_uncaptured(scratch.tiny_classification({"train.precision=" + precision}));
}

TEST_F(Replay, GraphNetworksCapturedEqualUncaptured) {
  for (const auto& variant : Scratch::graph_variants())
    expect_captured_equals_uncaptured(scratch.tiny_molecules(variant));
}

TEST_F(Replay, DetectorsCapturedEqualUncaptured) {
  for (const auto& variant : Scratch::detection_variants())
    expect_captured_equals_uncaptured(scratch.tiny_detection(variant));
}

TEST_F(Replay, SegmentersCapturedEqualUncaptured) {
  for (const auto& variant : Scratch::nuclei_variants())
    expect_captured_equals_uncaptured(scratch.tiny_nuclei(variant));
}

TEST_F(Replay, HasAGraphForEachPhaseAndBucket) {
  const std::vector<std::string> config{"task=toy", "data={path: /, split: none}", "optimizer.sam=asam",
                                        "train={batch_size: 8, micro_batch_size: 4, duration: 8 steps}"};
  // Prepare and pass in two buckets, the ascent and the update.
  EXPECT_EQ(expect_captured_equals_uncaptured(config, toy::tasks()), 2 + 2 + 2);
}

TEST_F(Replay, HasOneGraphForEachImageSize) {
  const auto config = scratch.tiny_classification({"data.multi_scale={range: [8, 16], count: 3, multiple: 4}",
                                                   "train.batch_size=8", "augment=[rand_augment, cutmix]"});
  EXPECT_EQ(expect_captured_equals_uncaptured(config), 3 + 1);
}

/// Steps of SGD. The right way to give them their rate is a tensor that the host fills before each.
struct Descent {
  Descent(at::Device device, bool freezes_the_rate)
      : weights(at::ones(8, device)), sent(at::zeros({}, device)), frozen(freezes_the_rate) {}

  void step() const {
    const Tensor one = weights.new_ones({});
    update({kernels::UpdateRule::Kind::kSgd, 0},
           {.parameters = weights,
            .gradients = weights.clone(),
            .rate = frozen ? one * rate : sent,
            .weight_decay = 0,
            .updates = one,
            .skip = one - 1},
           Backend::kKernel);
  }

  /// The first weight, after steps by `run` at rates that fall.
  double after_steps(const std::function<void()>& run) {
    for (const double next : {0.5, 0.25, 0.125}) {
      sent.fill_(rate = next);
      run();
    }
    return weights[0].item<double>();
  }

  Tensor weights, sent;
  bool frozen;
  double rate = 0.5;
};

constexpr double kAfterDescent = 0.5 * 0.75 * 0.875;

TEST_F(Replay, FreezesARateThatIsAScalar) {
  const Device place(choice(), 0);
  for (const bool frozen : {false, true}) {
    Descent descent(device, frozen);
    const auto graphs = recorder();
    EXPECT_EQ(descent.after_steps(graphs->record([&] { descent.step(); })), frozen ? 0.5 * 0.5 * 0.5 : kAfterDescent);
  }
}

TEST_F(Replay, TheCheckOfTheFirstReplayFindsAFrozenRate) {
  const Device place(choice(), 0);
  for (const bool frozen : {false, true}) {
    Descent descent(device, frozen);
    Replayer replayer(place, recorder());
    const auto run = [&](const TensorMap&) {
      descent.step();
      return TensorMap();
    };
    EXPECT_EQ(descent.after_steps([&] { replayer.run({"update", run, {&descent.weights, 1}}, {}); }), kAfterDescent);
    EXPECT_EQ(replayer.failure(), frozen ? "the graph of the step's update phase gave results that differ from the "
                                           "uncaptured ones by 0.33 of their size"
                                         : "");
  }
}

TEST_F(Replay, DropsItsGraphsWhenANewShapeDoesNotFitBesideThem) {
  const Device place(choice(), 0);
  Replayer replayer(place, recorder());
  const Tensor total = at::zeros({}, device);
  const auto run = [&](const TensorMap& in) {
    total.add_(in.at("x").sum());
    TORCH_CHECK_WITH(OutOfMemoryError, in.at("x").numel() == 1 || !replayer.failure().empty(), "");
    return TensorMap();
  };
  for (const int64_t size : {1, 1, 1, 5, 1}) replayer.run({"pass", run, {&total, 1}}, {{"x", at::ones(size, device)}});
  EXPECT_EQ(total.item<double>(), 9);
  EXPECT_THAT(replayer.failure(), HasSubstr("does not fit in memory"));
}

TEST_F(Replay, SaysWhyItRunsAPhaseUncaptured) {
  const Device place(choice(), 0);
  Replayer replayer(place, recorder());
  const auto run = [](const TensorMap& in) { return TensorMap{{"y", in.at("x") * in.at("x").sum().item<double>()}}; };
  for (const double value : {2.0, 3.0})
    EXPECT_EQ(replayer.run({"reading", run}, {{"x", at::full(1, value, device)}}).at("y").item<double>(),
              value * value);
  EXPECT_EQ(counts.graphs, 0);
  EXPECT_THAT(console::warnings(), ::testing::Contains(HasSubstr("uncaptured, which is slower, because aten::item")));
}

TEST_F(Replay, IsSilentOnlyAboutTheWaitsOfASkippedKernelsTwin) {
  const Device place(choice(), 0);
  Replayer replayer(place, recorder());
  skip_kernels({"assignment"});
  const auto restore = c10::make_scope_exit([] { skip_kernels({}); });

  const TensorMap inputs{{"costs", at::eye(2, device).unsqueeze(0)}, {"counts", at::full(1, 2, at::kLong).to(device)}};
  const auto match = [](const TensorMap& in) {
    return TensorMap{{"match", assign(in.at("costs"), in.at("counts"), Backend::kTwin)}};
  };
  const auto match_and_read = [&](const TensorMap& in) { return TensorMap{{"used", match(in).at("match").nonzero()}}; };
  replayer.run({"matching", match}, inputs);
  replayer.run({"selecting", match_and_read}, inputs);

  EXPECT_EQ(counts.graphs, 0);
  EXPECT_EQ(replayer.failure(), "");
  EXPECT_THAT(console::warnings(), ::testing::Each(::testing::Not(HasSubstr("matching phase"))));
  EXPECT_THAT(
      console::warnings(),
      ::testing::Contains(HasSubstr("selecting phase runs uncaptured, which is slower, because aten::nonzero")));
}

}  // namespace

}  // namespace lockstep
