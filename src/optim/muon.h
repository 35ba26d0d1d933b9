// Muon (Jordan et al., 2024), as torch.optim.Muon has it: each hidden matrix moves along its orthogonalised momentum.
// AdamW takes the parameters that Muon is not meant for.
#pragma once

#include "optim/plain_optimizer.h"

namespace lockstep {

/// The section `optimizer.adamw`.
struct AuxiliaryAdamWConfig : Section {
  using Section::Section;

  std::vector<std::string> match =
      option("match", std::vector<std::string>{}, {},
             "Names of further parameters for AdamW, with * for any text. It always takes vectors, embeddings and the "
             "output layer.");
  std::optional<double> lr = optional<double>("lr", at_least(0), "AdamW's rate, in place of optimizer.lr.");
  Pair betas =
      option("betas", Pair{0.9, 0.999}, share(), "Shares kept each step of the mean gradient and of its mean square.");
  double eps = option("eps", 1e-8, within(1e-30, 1), "Added to the root mean square before dividing by it.");
};

class Muon : public PlainOptimizer {
 public:
  explicit Muon(const Scope& scope);

  double momentum = option("momentum", 0.95, share(), "Share of the mean gradient kept each step.");
  bool nesterov = option("nesterov", true, {}, "Use Nesterov's momentum.");
  int64_t ns_steps = option<int64_t>("ns_steps", 5, within(1, 99), "Newton-Schulz steps that orthogonalise a matrix.");
  std::vector<double> ns_coefficients =
      option("ns_coefficients", std::vector{3.4445, -4.775, 2.0315}, {},
             "The a, b and c with which a Newton-Schulz step takes each singular value s to a s + b s^3 + c s^5.");
  double eps = option("eps", 1e-7, within(1e-30, 1), "The least norm that a matrix is divided by before those steps.");
  std::string adjust_lr_fn =
      option<std::string>("adjust_lr_fn", "match_rms_adamw", one_of({"match_rms_adamw", "original"}),
                          "How a matrix's shape scales its rate. With match_rms_adamw, AdamW's rates suit Muon too.");
  AuxiliaryAdamWConfig adamw{scope()["adamw"]};

  /// A matrix keeps its momentum in the first, and leaves the second at 0.
  [[nodiscard]] std::vector<std::string> state_names() const override { return {"exp_avg", "exp_avg_sq"}; }

  void step(const GroupInputs& inputs) const override;

 protected:
  [[nodiscard]] Auxiliary choose_auxiliary(const std::vector<TrainedParameter>& parameters) const override;
  [[nodiscard]] Updated updated(const GroupInputs& inputs) const override;

 private:
  [[nodiscard]] Tensor orthogonalised(const Tensor& matrices, at::ScalarType product_type) const;
  [[nodiscard]] double rate_factor(int64_t rows, int64_t columns) const;
};

}  // namespace lockstep
