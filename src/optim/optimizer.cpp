#include "optim/optimizer.h"

#include <fnmatch.h>

#include "core/text.h"

namespace lockstep {
namespace {

struct Sgd : OptimizerConfig {
  explicit Sgd(const Scope& scope) : OptimizerConfig(scope, 0.05, 5e-4) {
    if (nesterov && (momentum == 0 || dampening != 0))
      scope["nesterov"].complain("it needs momentum above 0 and no dampening");
  }

  double momentum = option("momentum", 0.9, share(), "Share of the velocity kept each step.");
  double dampening = option("dampening", 0.0, share(), "Share of the gradient left out of the velocity.");
  bool nesterov = option("nesterov", false, {}, "Use Nesterov's momentum.");

  [[nodiscard]] std::vector<std::string> state_names() const override {
    return momentum > 0 ? std::vector<std::string>{"momentum_buffer"} : std::vector<std::string>{};
  }

  [[nodiscard]] kernels::UpdateRule rule() const override {
    return {kernels::UpdateRule::Kind::kSgd, momentum, dampening, nesterov};
  }
};

template <bool kDecoupled>
struct Adam : OptimizerConfig {
  explicit Adam(const Scope& scope) : OptimizerConfig(scope, 1e-3, kDecoupled ? 0.01 : 0) {}

  Pair betas =
      option("betas", Pair{0.9, 0.999}, share(), "Shares kept each step of the mean gradient and of its mean square.");
  double eps = option("eps", 1e-8, within(1e-30, 1), "Added to the root mean square before dividing by it.");
  bool amsgrad = option("amsgrad", false, {}, "Divide by the greatest mean square so far.");

  [[nodiscard]] std::vector<std::string> state_names() const override {
    std::vector<std::string> names{"exp_avg", "exp_avg_sq"};
    if (amsgrad) names.emplace_back("max_exp_avg_sq");
    return names;
  }

  [[nodiscard]] kernels::UpdateRule rule() const override {
    using enum kernels::UpdateRule::Kind;
    return {.kind = kDecoupled ? kAdamW : kAdam, .momentum = betas[0], .square_momentum = betas[1], .epsilon = eps};
  }
};

}  // namespace

OptimizerConfig::OptimizerConfig(const Scope& scope, double default_lr, double default_decay)
    : KindSection(scope),
      lr(option("lr", default_lr, at_least(0), "Step size before the schedule scales it.")),
      weight_decay(option("weight_decay", default_decay, at_least(0), "Pull of the weights towards 0.")) {
  for (const Scope& item :
       list("groups", "[]", "Parameters with their own settings. The first entry that matches applies.").items()) {
    groups.emplace_back(item);
  }
}

std::vector<ParameterGroup> OptimizerConfig::match(const std::vector<std::string>& names) const {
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

std::vector<ParameterGroup> OptimizerConfig::group(
    const std::vector<std::string>& names, const std::function<Treatment(const std::string&)>& treatment) const {
  const std::vector<ParameterGroup> result = match(names);
  std::vector<ParameterGroup> scaled;
  for (size_t i = 0; i < result.size(); ++i) {
    std::map<std::tuple<bool, double, bool, bool>, std::vector<std::string>> alike;
    const bool own_rate = i > 0 && groups[i - 1].lr, own_decay = i > 0 && groups[i - 1].weight_decay;
    for (const std::string& name : result[i].names) {
      const Treatment wanted = treatment(name);
      const double factor = own_rate ? 1 : wanted.rate_factor;
      alike[{factor != 1, factor, wanted.thaws, wanted.is_vector && !decay_norms_and_biases && !own_decay}].push_back(
          name);
    }
    for (const auto& [key, members] : alike) {
      const auto [differs, factor, thaws, spared] = key;
      scaled.push_back({members, result[i].lr * factor, spared ? 0 : result[i].weight_decay, thaws});
    }
  }
  return scaled;
}

std::unique_ptr<OptimizerConfig> read_optimizer(const Scope& scope) {
  using Rule = Kind<OptimizerConfig>;
  static const std::vector kRules{Rule::of<Sgd>("sgd"), Rule::of<Adam<false>>("adam"), Rule::of<Adam<true>>("adamw")};
  return read_kind(scope, kRules, "sgd", "The update rule, as in torch.optim.");
}

}  // namespace lockstep
