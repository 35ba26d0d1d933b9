// SAM and the plateau schedule against reference values. tests/e2e compares them with PyTorch in whole runs.
#include <torch/nn/modules/linear.h>

#include "models/conv_norm.h"
#include "optim/plateau.h"
#include "support/devices.h"
#include "support/reference.h"
#include "support/stepper.h"
#include "support/toy_task.h"

namespace lockstep {
namespace {

/// Linear, batch norm, ReLU and linear, with a masked binary cross-entropy.
struct TinyNetwork : toy::Network {
  Tensor summed_terms(const TensorMap& batch) override {
    const Tensor logits = last(plain_norm_act(first(batch.at("x")), {}, norm, Activation::kRelu, true));
    return (at::binary_cross_entropy_with_logits(logits, batch.at("y"), {}, {}, at::Reduction::None) *
            batch.at("known"))
        .sum();
  }

  torch::nn::Linear first = module.register_module("0", torch::nn::Linear(torch::nn::LinearOptions(3, 4).bias(false)));
  BatchNormState norm = add_batch_norm(*add_container(module, "1"), 4);
  torch::nn::Linear last = module.register_module("3", torch::nn::Linear(4, 2));
};

TEST_F(GraphReference, SamSteps) {
  const Json cases = read("sam.json");
  const TaskKinds tasks = toy::tasks_with(tensor_of(cases.at("x")), tensor_of(cases.at("y")),
                                          [] { return std::make_shared<TinyNetwork>(); });
  ASSERT_EQ(cases.at("cases").size(), 3);
  for (const Json& test : cases.at("cases")) {
    SCOPED_TRACE(test.at("name"));
    Json optimizer = {{"name", test.at("base") == "SGD" ? "sgd" : "adam"},
                      {"sam", test.at("adaptive") ? "asam" : "sam"},
                      {"rho", test.at("rho")},
                      {"lr", test.at("lr")},
                      {"weight_decay", test.value("weight_decay", 0.0)}};
    if (test.at("base") == "SGD") optimizer["momentum"] = test.value("momentum", 0.0);
    Stepper stepper(tasks, {"task=toy", "data={path: /, split: none}", "optimizer=" + to_text(optimizer),
                            "schedule=constant", "train={batch_size: 8, precision: fp64}"});
    const TensorMap weights = stepper.job.model.weights();
    for (const auto& [name, values] : cases.at("initial").items()) weights.at(name).copy_(tensor_of(values));
    for (const Json& step : test.at("steps")) {
      EXPECT_NEAR(stepper.step.read(stepper.run(stepper.load())).losses[0][0], step.at("loss"), 1e-9);
      Json expected = step.at("params");
      expected.update({{"1.running_mean", step.at("running_mean")}, {"1.running_var", step.at("running_var")}});
      for (const auto& [name, values] : expected.items())
        EXPECT_LT(relative_error(weights.at(name), tensor_of(values)), 1e-9) << name;
    }
  }
}

TEST_F(GraphReference, PlateauRates) {
  const Json cases = read("metrics.json").at("plateau");
  ASSERT_FALSE(cases.empty());
  for (const Json& test : cases) {
    Json options = test;
    options["name"] = "plateau";
    const auto schedule = read_schedule(Scope(to_value(options, "the case")));
    schedule->duration.settle(Span::steps(1));
    PlateauState state;
    for (size_t i = 0; i < test.at("values").size(); ++i) {
      // NOLINTNEXTLINE(bugprone-unchecked-optional-access): value() throws if there is none, which fails the test.
      schedule->plateau.value().observe(state, test.at("values")[i], test.at("mode") == "max");
      EXPECT_DOUBLE_EQ(schedule->rate(test.at("lr"), {.plateaus = state.plateaus}), test.at("lr_after")[i]) << i;
    }
  }
}

}  // namespace
}  // namespace lockstep
