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
  bool has_no_decay;

  auto operator<=>(const GroupKey&) const = default;
};

}  // namespace

Optimizer::Optimizer(const Scope& scope, Defaults defaults)
    : KindSection(scope),
      lr(option("lr", defaults.lr, at_least(0), "The learning rate, before the schedule scales it.")),
      weight_decay(
          option("weight_decay", defaults.weight_decay, at_least(0), "How strongly the weights shrink towards 0.")) {
  const Scope entries =
      list("groups", "[]", "Parameters with their own settings. The first entry that matches applies.");
  for (const Scope& entry : entries.items()) groups.emplace_back(entry);
}

/// The parameters that no entry of `groups` matches, and then those of each entry.
std::vector<ParameterGroup> Optimizer::match(const std::vector<std::string>& names) const {
  std::vector<ParameterGroup> result{{names, lr, weight_decay}};
  for (const GroupConfig& entry : groups) {
    ParameterGroup taken{{}, entry.lr.value_or(lr), entry.weight_decay.value_or(weight_decay)};
    for (const std::string& pattern : entry.match) {
      const auto matches = [&](const std::string& name) { return ::fnmatch(pattern.c_str(), name.c_str(), 0) == 0; };
      if (std::ranges::none_of(names, matches)) {
        entry.scope()["match"].refuse(fmt::format("'{}' matches no parameter; {}", pattern, suggest(pattern, names)));
      }

      std::ranges::copy_if(result[0].names, std::back_inserter(taken.names), matches);
      std::erase_if(result[0].names, matches);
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
  std::vector<ParameterGroup> result;
  for (size_t i = 0; i < matched.size(); ++i) {
    // What the user sets for an entry wins over what the model or the general options say.
    const bool has_own_lr = i > 0 && groups[i - 1].lr;
    const bool has_own_decay = i > 0 && groups[i - 1].weight_decay;

    std::map<GroupKey, std::vector<std::string>> alike;
    for (const std::string& name : matched[i].names) {
      const TrainedParameter& parameter = *by_name.at(name);
      const double factor = has_own_lr ? 1 : parameter.role.lr_factor;
      const GroupKey key{.has_lr_factor = factor != 1,
                         .lr_factor = factor,
                         .starts_frozen = parameter.role.starts_frozen,
                         .has_no_decay = parameter.is_vector && !decay_norms_and_biases && !has_own_decay};
      alike[key].push_back(name);
    }

    for (const auto& [key, members] : alike) {
      result.push_back({.names = members,
                        .lr = matched[i].lr * key.lr_factor,
                        .weight_decay = key.has_no_decay ? 0 : matched[i].weight_decay,
                        .starts_frozen = key.starts_frozen});
    }
  }
  return result;
}

}  // namespace lockstep
