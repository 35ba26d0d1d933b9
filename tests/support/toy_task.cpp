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
  void place(const SampleIds&, MemoryBudget, int64_t) override {}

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

class Regression : public TaskForTraining {
 public:
  Regression() { module.register_parameter("unused", at::ones(2)); }

  TensorMap state() override { return {{"known_so_far", known_so_far_}}; }
  [[nodiscard]] std::vector<std::string> loss_terms() const override { return {"squared", "absolute"}; }

  Tensor loss(const TensorMap& batch, const Tensor& counts) override {
    known_so_far_ += counts;
    const Tensor errors = ((batch.at("x") * weight_).sum(1) + bias_ - batch.at("y")) * batch.at("known");
    return at::stack({errors.square().sum(), errors.abs().sum()}) / counts.clamp_min(1);
  }

 private:
  Tensor weight_ = module.register_parameter("weight", at::ones(kFeatures));
  Tensor bias_ = module.register_parameter("frozen", at::full(1, 0.5), /*requires_grad=*/false);
  Tensor known_so_far_ = at::zeros(1);
};

struct Config : TaskConfig {
  using TaskConfig::TaskConfig;

  std::optional<int64_t> poison = optional<int64_t>("poison", {}, "A sample whose input is infinite.");
  std::string model = read_kind_name(scope()["model"], "name", {"line"}, "line", "The model.");
  Tensor x, y;
  std::function<std::unique_ptr<Task>()> make;

  [[nodiscard]] std::vector<Metric> metrics() const override { return {{"loss", false}}; }
  std::unique_ptr<Dataset> make_dataset(const DataRequest&) override { return std::make_unique<Rows>(x, y, poison); }
  std::unique_ptr<Task> make_task() override { return make(); }
};

}  // namespace

Tensor inputs() { return at::arange(kSamples * kFeatures, at::kFloat).sin().view({kSamples, kFeatures}); }

Tensor targets() {
  const Tensor rows = at::arange(kSamples, at::kFloat);
  return at::where((rows < 4) | (rows == 11), rows.cos(), NAN);
}

TaskKinds tasks_with(const Tensor& x, const Tensor& y, const std::function<std::unique_ptr<Task>()>& make_task) {
  const auto read = [=](const Scope& scope) {
    auto config = std::make_unique<Config>(scope);
    std::tie(config->x, config->y, config->make) = std::tie(x, y, make_task);
    return config;
  };
  return {{"toy", read}};
}

const TaskKinds& tasks() {
  static const TaskKinds kTasks = tasks_with(inputs(), targets(), [] { return std::make_unique<Regression>(); });
  return kTasks;
}

}  // namespace lockstep::toy
