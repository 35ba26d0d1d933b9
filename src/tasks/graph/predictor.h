#pragma once

#include "tasks/graph/config.h"

namespace lockstep::graph {

/// A graph network with a masked loss. Regression is trained on standardised targets and reported in their own units.
class Predictor : public Task {
 public:
  explicit Predictor(const Config& config);

  [[nodiscard]] bool can_share_norms() const override { return false; }
  torch::nn::Module& model() override { return *network_; }
  [[nodiscard]] std::vector<std::string> loss_terms() const override { return {*config_.loss.name}; }
  [[nodiscard]] int64_t count_size() const override { return graphs_.has_gaps() ? 1 : 0; }
  [[nodiscard]] Tensor count(const TensorMap& batch) const override { return batch.at("known").sum(); }
  Tensor loss(const TensorMap& batch, const Tensor& counts) override;
  TensorMap evaluate(const TensorMap& batch, bool predictions) override;
  [[nodiscard]] Json score(const TensorMap& rows) const override;
  [[nodiscard]] fs::path write_predictions(const fs::path& folder, const std::vector<std::string>& names,
                                           const TensorMap& rows) const override;
  [[nodiscard]] int64_t samples_to_illustrate() const override { return 2000; }
  void illustrate(const Evaluated& evaluated, Exhibits& exhibits) const override;

 private:
  [[nodiscard]] Tensor loss_sum(const Tensor& outputs, const TensorMap& batch) const;

  /// Undoes the standardisation, in the type and on the device of `outputs`.
  [[nodiscard]] Tensor in_own_units(const Tensor& outputs) const;

  const Config& config_;
  const GraphSet& graphs_;
  std::shared_ptr<Network> network_;
};

}  // namespace lockstep::graph
