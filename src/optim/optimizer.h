// The options of SGD, Adam and AdamW, and the groups of parameters that they apply to.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/config/section.h"
#include "kernels/update.h"

namespace lockstep {

/// What a task says of one of its parameters.
struct Treatment {
  double rate_factor = 1;       ///< Of `optimizer.lr`.
  bool thaws = false;           ///< It is frozen for the first steps.
  bool is_last_weight = false;  ///< Of the layer that gives the outputs, which adaptive clipping spares.
  bool is_vector = false;       ///< As norms and biases are. The engine sets this.
};

/// Parameters that share a rate and a decay.
struct ParameterGroup {
  std::vector<std::string> names;
  double lr = 0, weight_decay = 0;
  bool thaws = false;
};

struct GroupConfig : Section {
  using Section::Section;

  std::vector<std::string> match =
      required<std::vector<std::string>>("match", {}, "Names of parameters, with * for any text: 'fc.*', '*.bias'.");
  std::optional<double> lr = optional<double>("lr", at_least(0), "Their rate, in place of optimizer.lr.");
  std::optional<double> weight_decay =
      optional<double>("weight_decay", at_least(0), "Their decay, in place of optimizer.weight_decay.");
};

class OptimizerConfig : public KindSection {
 public:
  OptimizerConfig(const Scope& scope, double default_lr, double default_decay);

  /// Sorts parameters into groups: first those that no entry of `groups` matches, then each entry's. Where an entry
  /// sets no rate of its own, a parameter has `lr` times its factor, and those with a factor of 1 come first.
  [[nodiscard]] std::vector<ParameterGroup> group(const std::vector<std::string>& names,
                                                  const std::function<Treatment(const std::string&)>& treatment) const;

  /// The tensors that the rule keeps for each parameter, under PyTorch's names. They start as zeros.
  [[nodiscard]] virtual std::vector<std::string> state_names() const = 0;

  [[nodiscard]] virtual kernels::UpdateRule rule() const = 0;

  double lr, weight_decay;
  std::optional<int64_t> lr_batch_size =
      optional<int64_t>("lr_batch_size", at_least(1),
                        "The batch size that the rates are meant for; they grow in step with train.batch_size.");
  bool decay_norms_and_biases =
      option("decay_norms_and_biases", true, {}, "Whether weight_decay also pulls the parameters that have one axis.");
  std::optional<double> adaptive_clip = optional<double>(
      "adaptive_clip", above(0),
      "Limit each row's or filter's gradient to this share of the norm of its weights; 0.01 is usual.");
  std::vector<GroupConfig> groups;

 private:
  [[nodiscard]] std::vector<ParameterGroup> match(const std::vector<std::string>& names) const;
};

std::unique_ptr<OptimizerConfig> read_optimizer(const Scope& scope);

}  // namespace lockstep
