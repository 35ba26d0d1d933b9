// What all optimizers share: their common options, and the groups of parameters that those apply to. Each optimizer is
// a file in this folder, and a row in optimizers.cpp.
#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "core/config/section.h"
#include "core/flat_layout.h"
#include "kernels/update.h"

namespace lockstep {

/// What a model says about one of its parameters.
struct ParameterRole {
  double lr_factor = 1;           ///< Its learning rate, as a multiple of `optimizer.lr`.
  bool starts_frozen = false;     ///< It gets no gradient, decay or update until `Model::unfreeze_after`.
  bool is_output_weight = false;  ///< It is the weight of the last layer, which adaptive clipping leaves alone.

  /// It is a table whose rows are looked up. Muon leaves it to AdamW, as it does output weights.
  bool is_embedding = false;

  /// It is the weight of a last layer that adaptive clipping does clip, which the stored runs of its task rely on.
  bool is_clipped_output_weight = false;
};

struct TrainedParameter {
  std::string name;
  ParameterRole role;
  bool is_vector;  ///< It has one axis, as biases and the scales of norms have.
  bool is_matrix;  ///< Flattened to [its first axis, the rest], it has several rows and several columns.
};

/// Parameters that share a learning rate and a weight decay.
struct ParameterGroup {
  std::vector<std::string> names;
  double lr = 0;
  double weight_decay = 0;
  bool starts_frozen = false;
  bool is_auxiliary = false;  ///< The optimizer's second rule updates them, as AdamW does beside Muon.
};

/// What an optimizer is given to update one group.
struct GroupInputs : UpdateInputs {
  /// Each parameter's part of a flat tensor such as `gradients`, as a view in its shape, in the order in which they
  /// lie.
  [[nodiscard]] std::vector<Tensor> tensors_of(const Tensor& flat) const;

  const ParameterGroup& group;
  const FlatLayout& layout;                ///< Of this group alone.
  std::optional<at::ScalarType> autocast;  ///< The type of the model's matrix products, in mixed precision.
};

/// One entry of `optimizer.groups`.
struct GroupConfig : Section {
  using Section::Section;

  std::vector<std::string> match =
      required<std::vector<std::string>>("match", {}, "Names of parameters, with * for any text: 'fc.*', '*.bias'.");
  std::optional<double> lr = optional<double>("lr", at_least(0), "Their rate, in place of optimizer.lr.");
  std::optional<double> weight_decay =
      optional<double>("weight_decay", at_least(0), "Their decay, in place of optimizer.weight_decay.");
};

/// An update rule with its options. The engine keeps its state.
class Optimizer : public KindSection {
 public:
  struct Defaults {
    double lr, weight_decay;
  };

  Optimizer(const Scope& scope, Defaults defaults);

  /// The tensors that the rule keeps for each parameter, under PyTorch's names. They start as zeros.
  [[nodiscard]] virtual std::vector<std::string> state_names() const = 0;

  /// Updates one group of parameters, their state and their moving average. This is captured, so it may not read a
  /// value back from the device. `PlainOptimizer` is the easy way to write it.
  virtual void step(const GroupInputs& inputs) const = 0;

  /// Sorts parameters into groups: first those that no entry of `groups` matches, and then those of each entry. Where
  /// an entry sets no rate of its own, a parameter has `lr` times its factor, and those with a factor of 1 come first.
  [[nodiscard]] std::vector<ParameterGroup> make_groups(const std::vector<TrainedParameter>& parameters) const;

  double lr, weight_decay;
  std::optional<int64_t> lr_batch_size =
      optional<int64_t>("lr_batch_size", at_least(1),
                        "The batch size that the rates are meant for; they grow in step with train.batch_size.");
  bool decay_norms_and_biases = option("decay_norms_and_biases", true, {},
                                       "Whether weight_decay also applies to the parameters that have one axis.");
  std::optional<double> adaptive_clip = optional<double>(
      "adaptive_clip", above(0),
      "Limit each row's or filter's gradient to this share of the norm of its weights; 0.01 is common.");
  std::vector<GroupConfig> groups;

 protected:
  /// The parameters that a second rule updates. They get groups of their own.
  struct Auxiliary {
    std::set<std::string> names;
    std::optional<double> lr;  ///< Their rate, in place of `lr`.
  };

  [[nodiscard]] virtual Auxiliary choose_auxiliary(const std::vector<TrainedParameter>&) const { return {}; }

  /// The `names` that match `pattern`. Refuses the option at `place` if there are none.
  static std::vector<std::string> matching(const std::string& pattern, const std::vector<std::string>& names,
                                           const Scope& place);

 private:
  [[nodiscard]] std::vector<ParameterGroup> match(const std::vector<std::string>& names) const;
};

/// Reads the section `optimizer`, as the kind that it names.
std::unique_ptr<Optimizer> read_optimizer(const Scope& scope);

}  // namespace lockstep
