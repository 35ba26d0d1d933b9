#include "support/toy_task.h"

namespace lockstep::toy {
namespace {

class Rows : public Dataset {
 public:
  Rows(const Tensor& x, Tensor y, std::optional<int64_t> poison) : inputs_(x.clone()), targets_(std::move(y)) {
    if (poison) inputs_[*poison].fill_(INFINITY);
  }

  Listing list(const fs::path&) override {
    std::vector<Sample> samples(inputs_.size(0));
    for (int64_t i = 0; i < std::ssize(samples); ++i) samples[i].name = fmt::format("row{}", i);
    return {samples};
  }
  std::vector<Inspection> inspect(const SampleIds& ids, int64_t) override {
    std::vector<Inspection> inspections(ids.size());
    for (size_t i = 0; i < ids.size(); ++i) inspections[i].identity = ids[i];
    return inspections;
  }
  void settle(const Splits&, const SampleIds&) override {}
  [[nodiscard]] Json describe() const override { return Json::object(); }
  [[nodiscard]] Json totals(const SampleIds&) const override { return Json::object(); }
  [[nodiscard]] std::string summary() const override { return "toy rows"; }

  /// Padded by a length that depends on the contents, with missing targets.
  [[nodiscard]] TensorMap load(const Pick& pick) const override {
    const Tensor ids = at::tensor(pick.ids, at::kLong);
    const int64_t padding = targets_.dim() == 1 ? pick.ids[0] % 2 : 0;
    return {{"x", at::constant_pad_nd(inputs_.index_select(0, ids), {0, 0, 0, padding})},
            {"y", at::constant_pad_nd(targets_.index_select(0, ids), {0, padding}, NAN)}};
  }

  [[nodiscard]] TensorMap prepare(const TensorMap& loaded) const override {
    return {{"x", loaded.at("x")}, {"y", loaded.at("y").nan_to_num()}, {"known", loaded.at("y").isfinite()}};
  }

 private:
  Tensor inputs_, targets_;
};

class Line : public Network {
 public:
  Line() {
    module.register_parameter("unused", at::ones(2));
    terms = {"squared", "absolute"};
    known_so_far = at::zeros(1);
  }

  Tensor summed_terms(const TensorMap& batch) override {
    const Tensor errors = ((batch.at("x") * weight_).sum(1) + bias_ - batch.at("y")) * batch.at("known");
    return at::stack({errors.square().sum(), errors.abs().sum()});
  }

 private:
  Tensor weight_ = module.register_parameter("weight", at::ones(kFeatures));
  Tensor bias_ = module.register_parameter("frozen", at::full(1, 0.5), /*requires_grad=*/false);
};

class MeanOverKnown : public Objective {
 public:
  using Objective::Objective;

  [[nodiscard]] Tensor count(const TensorMap& batch) const override { return batch.at("known").sum(); }

  [[nodiscard]] Loss loss(const TensorMap& outputs, const TensorMap&, const Tensor& counts) const override {
    for (const auto& [name, total] : description.state) total.add_(counts);
    return {outputs.at("output") / counts.clamp_min(1)};
  }
};

/// It runs the network, and scores nothing.
class IdleScorer : public Scorer {
 public:
  [[nodiscard]] std::vector<Metric> metrics() const override { return {{"loss", false}}; }
  [[nodiscard]] TensorMap evaluate(const Model& model, const TensorMap& batch, RowsFor) const override {
    return model.forward(batch);
  }
  [[nodiscard]] Json score(const TensorMap&) const override { return {}; }
};

Task task_of(const std::shared_ptr<Network>& network) {
  Objective::Description description{.terms = network->terms, .count_size = 1};
  if (network->known_so_far.defined()) description.state["known_so_far"] = network->known_so_far;

  const auto forward = [network](const TensorMap& batch) {
    return TensorMap{{"output", network->summed_terms(batch)}};
  };
  return {.model = {.module = {network, &network->module}, .forward = forward},
          .objective = std::make_shared<MeanOverKnown>(description),
          .scorer = std::make_shared<IdleScorer>()};
}

struct Config : TaskConfig {
  Config(const Scope& root, Tensor x, Tensor y, MakeNetwork make_network)
      : TaskConfig(root), x(std::move(x)), y(std::move(y)), make_network(std::move(make_network)) {}

  TaskData open_data(const DataRequest&) override {
    return {std::make_shared<Rows>(x, y, poison), [this] { return task_of(make_network()); }};
  }

  std::optional<int64_t> poison = optional<int64_t>("poison", {}, "A sample whose input is infinite.");
  std::string model = read_kind_name(scope()["model"], "name", {"line"}, "line", "The model.");
  Tensor x, y;
  MakeNetwork make_network;
};

}  // namespace

Tensor inputs() { return at::arange(kSamples * kFeatures, at::kFloat).sin().view({kSamples, kFeatures}); }

Tensor targets() {
  const Tensor rows = at::arange(kSamples, at::kFloat);
  return at::where((rows < 4) | (rows == 11), rows.cos(), NAN);
}

TaskKinds tasks_with(const Tensor& x, const Tensor& y, const MakeNetwork& make_network) {
  return {
      {.name = "toy", .read = [=](const Scope& root) { return std::make_unique<Config>(root, x, y, make_network); }}};
}

const TaskKinds& tasks() {
  static const TaskKinds kTasks = tasks_with(inputs(), targets(), [] { return std::make_shared<Line>(); });
  return kTasks;
}

}  // namespace lockstep::toy
