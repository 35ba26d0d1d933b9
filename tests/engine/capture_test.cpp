// Whether a step can be captured, shown without a GPU: two steps make the same calls and read nothing back.
#include <c10/util/ScopeExit.h>

#include "kernels/cpu/choice.h"
#include "step/op_trace.h"
#include "support/stepper.h"
#include "support/toy_task.h"
#include "tasks/registry.h"

namespace lockstep {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;

void expect_capturable(Stepper& stepper, const std::function<std::vector<TensorMap>()>& load,
                       const char* update = "aten::_fused_") {
  // The calls that matter are those that a GPU would get, which the CPU's own kernels would hide.
  const auto restore = c10::make_scope_exit([before = cpu::instruction_set()] { cpu::use_instruction_set(before); });
  cpu::use_instruction_set(nullptr);

  std::vector<std::vector<std::string>> calls;
  std::set<double> rates;
  for (int i = 0; i < 2; ++i) {
    const auto loaded = load();
    const OpTrace trace;
    rates.insert(stepper.run(loaded).rate);
    EXPECT_EQ(trace.obstacle(), "");
    calls.push_back(trace.calls());
  }
  ASSERT_EQ(rates.size(), 2);
  EXPECT_THAT(calls[0], Contains(HasSubstr(update)));
  ASSERT_EQ(calls[0].size(), calls[1].size());
  for (size_t i = 0; i < calls[0].size(); ++i) ASSERT_EQ(calls[0][i], calls[1][i]);
}

/// On two micro-batches with the same shapes but other "counts": of atoms, or of objects.
void expect_a_bucket_capturable(Stepper& stepper) {
  std::map<std::string, TensorMap> by_bucket;
  std::vector<TensorMap> pair;
  for (SampleStream stream(stepper.job.samples(Split::kTrain), 0); pair.empty(); ++stepper.clock.position) {
    const TensorMap loaded =
        stepper.job.dataset->load(stream.take(stepper.clock.position, stepper.job.plan.size_of(0, 0)));
    std::string bucket;
    for (const auto& [name, tensor] : loaded) bucket += fmt::format("{}", tensor.sizes().vec());
    const TensorMap& other = by_bucket.try_emplace(bucket, loaded).first->second;
    if (!other.at("counts").equal(loaded.at("counts"))) pair = {other, loaded};
  }
  size_t next = 0;
  expect_capturable(stepper, [&] { return std::vector(stepper.job.plan.micro_batches(), pair[next++]); });
}

TEST(Capture, ClassificationStepsMakeTheSameCalls) {
  const std::vector<std::vector<std::string>> variants{
      {"optimizer={name: sgd, dampening: 0.1}", "data.resident=true"},
      {"optimizer={name: adam, amsgrad: true}", "data.resident=false", "train.precision=bf16"},
      {"optimizer={name: adamw, groups: [{match: 'fc.*', lr: 0.1}]}", "train.precision=fp16", "model.name=resnet50",
       "train.deterministic=false", "loss.label_smoothing=0.1", "model.stem=standard"},
      {"augment=[flip, rand_augment, color_jitter, random_affine, random_erase, mixup, cutmix]", "loss.balanced=true",
       "optimizer={adaptive_clip: 0.01, decay_norms_and_biases: false}", "model.recompute=true"},
      {"model.name=affnet_et", "model.width=null", "data.image_size=40", "train.precision=bf16"},
      {"model.name=efficientnet_b0", "model.width=null", "model.recompute=true", "data.image_size=40"}};
  const Scratch scratch;
  for (const auto& variant : variants) {
    SCOPED_TRACE(variant[0]);
    Stepper stepper(all_tasks(), scratch.tiny_classification(variant));
    expect_capturable(stepper, [&] { return stepper.load(); });
  }
}

TEST(Capture, StepsOfAPlainOptimizerMakeTheSameCalls) {
  const Scratch scratch;
  const std::map<std::string, const char*> call_of_optimizer{
      {"optimizer={name: lion, weight_decay: 0.1}", "aten::sign_"},
      {"optimizer={name: rmsprop, momentum: 0.9, centered: true}", "aten::addcmul_"},
      {"optimizer={name: lamb}", "aten::_foreach_norm"},
      {"optimizer={name: muon}", "aten::baddbmm"}};
  for (const auto& [optimizer, call] : call_of_optimizer) {
    SCOPED_TRACE(optimizer);
    Stepper stepper(all_tasks(), scratch.tiny_classification({optimizer, "train.precision=fp16"}));
    expect_capturable(stepper, [&] { return stepper.load(); }, call);
  }
}

void expect_stored_modules_capturable(int format) {
  const Scratch scratch;
  const auto named = [format](const char* key, const char* file) {
    return fmt::format("{}={}/../stored/modules-{}/{}.pt", key, fs::path(__FILE__).parent_path().string(), format,
                       file);
  };
  Stepper images(all_tasks(),
                 scratch.tiny_classification({named("model.name", "classifier"), "model.width=null", "model.dropout=0",
                                              named("loss", "loss"), "train.precision=bf16"}));
  expect_capturable(images, [&] { return images.load(); });
  std::vector<std::string> molecules = scratch.tiny_molecules({"data.targets=amount"});
  std::erase_if(molecules, [](const std::string& key) { return key.starts_with("model."); });
  molecules.push_back(named("model.name", "graphs"));
  Stepper graphs(all_tasks(), molecules);
  expect_a_bucket_capturable(graphs);
}

TEST(Capture, StepsOfScriptedModulesMakeTheSameCalls) { expect_stored_modules_capturable(/*format=*/1); }
TEST(Capture, StepsOfExportedModulesMakeTheSameCalls) { expect_stored_modules_capturable(/*format=*/2); }

TEST(Capture, MultiLabelStepsMakeTheSameCalls) {
  const Scratch scratch;
  Stepper stepper(all_tasks(), scratch.tiny_multi_label({"augment=[random_affine, mixup]", "loss.balanced=true"}));
  expect_capturable(stepper, [&] { return stepper.load(); });
}

TEST(Capture, GraphStepsMakeTheSameCalls) {
  const Scratch scratch;
  for (const auto& variant : Scratch::graph_variants()) {
    SCOPED_TRACE(variant[0]);
    Stepper stepper(all_tasks(), scratch.tiny_molecules(variant));
    expect_a_bucket_capturable(stepper);
  }
}

TEST(Capture, DetectionStepsMakeTheSameCalls) {
  const Scratch scratch;
  auto variants = Scratch::detection_variants();
  for (const std::string backbone : {"convnext_tiny", "mobilenet_v2", "mobilenet_v3_small", "efficientnet_b0"})
    variants.push_back({"model.backbone=" + backbone, "augment=[flip]"});
  for (const auto& variant : variants) {
    SCOPED_TRACE(variant[0]);
    Stepper stepper(all_tasks(), scratch.tiny_detection(variant));
    expect_a_bucket_capturable(stepper);
  }
}

TEST(Capture, NucleiStepsMakeTheSameCallsBeforeAndAfterUnfreezing) {
  const Scratch scratch;
  for (const auto& variant : Scratch::nuclei_variants()) {
    SCOPED_TRACE(variant[0]);
    Stepper stepper(all_tasks(), scratch.tiny_nuclei(variant));
    for (const int64_t first : {0, 6}) {
      stepper.clock.advance(first - stepper.clock.step);
      expect_capturable(stepper, [&] { return stepper.load(); });
    }
  }
}

TEST(Capture, StepsWithVaryingCountsMakeTheSameCalls) {
  Stepper stepper(toy::tasks(), {"task=toy", "data={path: /, split: none}", "train.batch_size=2"});
  int64_t first = 0;  // Two known targets and then none, in one bucket.
  expect_capturable(stepper, [&] {
    const int64_t id = std::exchange(first, 6);
    return std::vector{stepper.job.dataset->load({{id, id + 1}})};
  });
}

TEST(Capture, TraceSeesAChangedScalar) {
  const Tensor x = at::ones(3);
  const auto calls_of = [&](double factor) {
    const OpTrace trace;
    static_cast<void>(x * factor);
    return trace.calls();
  };
  EXPECT_EQ(calls_of(2), calls_of(2));
  EXPECT_NE(calls_of(2), calls_of(3));
}

TEST(Capture, TraceSeesValuesBeingReadBack) {
  const Tensor x = at::ones(3);
  const std::map<std::string, std::function<void()>> readers{{"aten::item", [&] { x.sum().item<double>(); }},
                                                             {"aten::nonzero", [&] { x.nonzero(); }},
                                                             {"aten::index", [&] { x.index({x > 0}); }},
                                                             {"aten::_unique2", [&] { at::_unique2(x); }}};
  for (const auto& [name, read] : readers) {
    const OpTrace trace;
    read();
    EXPECT_THAT(trace.obstacle(), HasSubstr(name + " makes"));
  }
}

}  // namespace
}  // namespace lockstep
