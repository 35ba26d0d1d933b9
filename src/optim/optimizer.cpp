#include "optim/optimizer.h"

#include <fnmatch.h>

#include "core/text.h"

namespace lockstep {
namespace {

/// What the parameters that one entry matches may still differ in. The groups are made in the order of these keys.
struct GroupKey {
  bool has_lr_factor;
  double lr_factor;
  bool starts_frozen;
  bool is_auxiliary;
  bool has_no_decay;

  auto operator<=>(const GroupKey&) const = default;
};

}  // namespace

std::vector<Tensor> GroupInputs::tensors_of(const Tensor& flat) const {
  const TensorMap views = layout.views(flat);
  std::vector<Tensor> tensors;
  for (const std::string& name : group.names) {
    if (views.contains(name)) tensors.push_back(views.at(name));  // An empty tensor may lie past the end.
  }
  return tensors;
}

Optimizer::Optimizer(const Scope& scope, Defaults defaults)
    : KindSection(scope),
      lr(option("lr", defaults.lr, at_least(0), "The learning rate, before the schedule scales it.")),
      weight_decay(
          option("weight_decay", defaults.weight_decay, at_least(0), "How strongly the weights shrink towards 0.")) {
  const Scope entries =
      list("groups", "[]", "Parameters with their own settings. The first entry that matches applies.");
  for (const Scope& entry : entries.items()) groups.emplace_back(entry);
}

std::vector<std::string> Optimizer::matching(const std::string& pattern, const std::vector<std::string>& names,
                                             const Scope& place) {
  std::vector<std::string> found = names;
  std::erase_if(found, [&](const std::string& name) { return ::fnmatch(pattern.c_str(), name.c_str(), 0) != 0; });
  if (found.empty()) place.refuse(fmt::format("'{}' matches no parameter; {}", pattern, suggest(pattern, names)));
  return found;
}

/// The parameters that no entry of `groups` matches, and then those of each entry.
std::vector<ParameterGroup> Optimizer::match(const std::vector<std::string>& names) const {
  std::vector<ParameterGroup> result{{names, lr, weight_decay}};
  for (const GroupConfig& entry : groups) {
    ParameterGroup taken{{}, entry.lr.value_or(lr), entry.weight_decay.value_or(weight_decay)};
    for (const std::string& pattern : entry.match) {
      for (const std::string& name : matching(pattern, names, entry.scope()["match"])) {
        if (std::erase(result[0].names, name) > 0) taken.names.push_back(name);
      }
    }

    if (taken.names.empty()) entry.scope()["match"].refuse("earlier groups take all that it matches; move it up");
    result.push_back(std::move(taken));
  }
  return result;
}

std::vector<ParameterGroup> Optimizer::make_groups(const std::vector<TrainedParameter>& parameters) const {
  std::vector<std::string> names;
  std::map<std::string, const TrainedParameter*> by_name;
  for (const TrainedParameter& parameter : parameters) {
    names.push_back(parameter.name);
    by_name[parameter.name] = &parameter;
  }

  const std::vector<ParameterGroup> matched = match(names);
  const Auxiliary auxiliary = choose_auxiliary(parameters);
  std::vector<ParameterGroup> result;
  for (size_t i = 0; i < matched.size(); ++i) {
    // What the user sets for an entry wins over what the model or the general options say.
    const bool has_own_lr = i > 0 && groups[i - 1].lr;
    const bool has_own_decay = i > 0 && groups[i - 1].weight_decay;
    const double auxiliary_lr = has_own_lr ? matched[i].lr : auxiliary.lr.value_or(lr);

    std::map<GroupKey, std::vector<std::string>> alike;
    for (const std::string& name : matched[i].names) {
      const TrainedParameter& parameter = *by_name.at(name);
      const double factor = has_own_lr ? 1 : parameter.role.lr_factor;
      const GroupKey key{.has_lr_factor = factor != 1,
                         .lr_factor = factor,
                         .starts_frozen = parameter.role.starts_frozen,
                         .is_auxiliary = auxiliary.names.contains(name),
                         .has_no_decay = parameter.is_vector && !decay_norms_and_biases && !has_own_decay};
      alike[key].push_back(name);
    }

    for (const auto& [key, members] : alike) {
      result.push_back({.names = members,
                        .lr = (key.is_auxiliary ? auxiliary_lr : matched[i].lr) * key.lr_factor,
                        .weight_decay = key.has_no_decay ? 0 : matched[i].weight_decay,
                        .starts_frozen = key.starts_frozen,
                        .is_auxiliary = key.is_auxiliary});
    }
  }
  return result;
}

}  // namespace lockstep
