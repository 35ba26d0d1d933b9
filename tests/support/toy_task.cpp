#include "support/toy_task.h"

namespace lockstep::toy {
namespace {

class Rows : public Dataset {
 public:
  explicit Rows(std::optional<int64_t> poison) {
    if (poison) inputs_[*poison].fill_(INFINITY);
  }

  std::vector<Sample> list(const fs::path&) override {
    std::vector<Sample> samples(kSamples);
    for (int64_t i = 0; i < kSamples; ++i) samples[i].name = fmt::format("row{}", i);
    return samples;
  }
  std::vector<Inspection> inspect(const SampleIds& ids, int64_t) override {
    return std::vector<Inspection>(ids.size());
  }
  void settle(const Splits&, const SampleIds&) override {}
  [[nodiscard]] Json describe() const override { return Json::object(); }
  [[nodiscard]] Json totals(const SampleIds&) const override { return Json::object(); }
  [[nodiscard]] std::string summary() const override { return "toy rows"; }
  void place(const SampleIds&, int64_t, int64_t) override {}

  /// Padded by a length that depends on the contents, with missing targets.
  [[nodiscard]] TensorMap load(const Pick& pick) const override {
    const Tensor ids = at::tensor(pick.ids, at::kLong);
    const int64_t padding = pick.ids[0] % 2;
    return {{"x", at::constant_pad_nd(inputs_.index_select(0, ids), {0, 0, 0, padding})},
            {"y", at::constant_pad_nd(targets().index_select(0, ids), {0, padding}, NAN)}};
  }

  [[nodiscard]] TensorMap prepare(const TensorMap& loaded) const override {
    return {{"x", loaded.at("x")}, {"y", loaded.at("y").nan_to_num()}, {"known", loaded.at("y").isfinite()}};
  }

 private:
  Tensor inputs_ = inputs();
};

class Regression : public Task {
 public:
  Regression() { module_.register_parameter("unused", at::ones(2)); }

  torch::nn::Module& model() override { return module_; }
  TensorMap state() override { return {{"known_so_far", known_so_far_}}; }
  [[nodiscard]] std::vector<std::string> loss_terms() const override { return {"squared", "absolute"}; }
  [[nodiscard]] int64_t count_size() const override { return 1; }
  [[nodiscard]] Tensor count(const TensorMap& batch) const override { return batch.at("known").sum(); }

  Tensor loss(const TensorMap& batch, const Tensor& counts) override {
    known_so_far_ += counts;
    const Tensor errors = errors_of(batch);
    return at::stack({errors.square().sum(), errors.abs().sum()}) / counts.clamp_min(1);
  }

  TensorMap evaluate(const TensorMap& batch, bool) override { return {{"error", errors_of(batch)}}; }
  [[nodiscard]] Json score(const TensorMap& rows) const override {
    return {{"loss", rows.at("error").square().sum().item<double>()}};
  }
  [[nodiscard]] fs::path write_predictions(const fs::path& folder, const std::vector<std::string>&,
                                           const TensorMap&) const override {
    return folder;
  }

 private:
  [[nodiscard]] Tensor errors_of(const TensorMap& batch) const {
    return ((batch.at("x") * weight_).sum(1) + bias_ - batch.at("y")) * batch.at("known");
  }

  torch::nn::Module module_;
  Tensor weight_ = module_.register_parameter("weight", at::ones(kFeatures));
  Tensor bias_ = module_.register_parameter("frozen", at::full(1, 0.5), /*requires_grad=*/false);
  Tensor known_so_far_ = at::zeros(1);
};

struct Config : TaskConfig {
  using TaskConfig::TaskConfig;

  std::optional<int64_t> poison = optional<int64_t>("poison", {}, "A sample whose input is infinite.");
  std::string model = read_kind_name(scope()["model"], "name", {"line"}, "line", "The model.");

  [[nodiscard]] std::vector<Metric> metrics() const override { return {{"loss", false}}; }
  std::unique_ptr<Dataset> make_dataset(const Device&, int64_t, bool) override {
    return std::make_unique<Rows>(poison);
  }
  std::unique_ptr<Task> make_task() override { return std::make_unique<Regression>(); }
};

}  // namespace

Tensor inputs() { return at::arange(kSamples * kFeatures, at::kFloat).sin().view({kSamples, kFeatures}); }

Tensor targets() {
  const Tensor rows = at::arange(kSamples, at::kFloat);
  return at::where((rows < 4) | (rows == 11), rows.cos(), NAN);
}

const TaskKinds& tasks() {
  static const TaskKinds kTasks{Kind<TaskConfig>::of<Config>("toy")};
  return kTasks;
}

}  // namespace lockstep::toy
