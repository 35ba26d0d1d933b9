#include "step/updater.h"

#include "kernels/verdict.h"
#include "optim/adaptive_clip.h"

namespace lockstep {

Updater::Updater(const RunConfig& config, const Task& task, ModelState& model, const Device& device)
    : config_(config), task_(task), model_(model), device_(device) {
  const auto floats = at::device(device.get()).dtype(at::kFloat);
  moments_.resize(config.optimizer->state_names().size());
  for (Tensor& moment : moments_) moment = at::zeros_like(model.parameters());
  // The fused CUDA operators read the rate as a float, whatever the type of the parameters.
  rates_ = at::zeros(std::ssize(model.groups()), device.is_cuda() ? floats : floats.dtype(at::kDouble));
  updates_ = at::zeros(std::ssize(model.groups()), floats);
  if (model.precision().autocast == at::kHalf) {
    loss_scale_ = at::full({}, config.train.loss_scale, floats);
    steps_at_scale_ = at::zeros({}, floats.dtype(at::kInt));
  }
  if (config.train.ema_decay) average_ = model.flat().clone();
}

double Updater::set_rates(const Clock& clock) {
  std::vector<double> rates;
  for (const auto& group : model_.groups()) rates.push_back(config_.schedule->rate(group.lr, clock));
  device_.send(at::tensor(rates, at::kDouble), rates_);
  return rates[0];
}

void Updater::clip_units(const Tensor& gradients, double share) const {
  const TensorMap weights = model_.layout().views(model_.parameters());
  std::vector<Tensor> clipped_weights, clipped_gradients;
  for (const auto& [name, gradient] : model_.layout().views(gradients)) {
    if (task_.treatment(name).is_last_weight) continue;
    clipped_weights.push_back(weights.at(name));
    clipped_gradients.push_back(gradient);
  }
  clip_adaptively(clipped_weights, clipped_gradients, share);
}

Tensor Updater::apply(const Tensor& changes, const Tensor& losses, int64_t micro_batches, bool frozen) {
  const int64_t parameters = model_.groups().back().end;
  const Tensor gradients = changes.slice(0, 0, parameters), buffer_changes = changes.slice(0, parameters);

  const Verdict verdict = judge_step({.gradients = gradients,
                                      .losses = losses,
                                      .buffer_changes = buffer_changes,
                                      .buffers = model_.buffers(),
                                      .buffer_share = 1.0 / static_cast<double>(micro_batches),
                                      .counters = model_.counters(),
                                      .clip_norm = config_.train.clip_norm,
                                      .loss_scale = loss_scale_,
                                      .steps_at_scale = steps_at_scale_,
                                      .growth_interval = config_.train.loss_scale_interval},
                                     kernel_or_twin(Kernel::kVerdict, gradients));
  const Tensor& skip = verdict.skip;

  Tensor divisor = verdict.divisor;
  if (const auto share = config_.optimizer->adaptive_clip) {
    if (divisor.defined()) gradients.div_(std::exchange(divisor, Tensor()));
    clip_units(gradients, *share);
  }

  const double average_share = 1 - config_.train.ema_decay.value_or(1);
  const auto only_average = [&](int64_t begin, int64_t end) {
    if (average_.defined())
      move_average(average_.slice(0, begin, end), model_.flat().slice(0, begin, end), average_share, skip);
  };
  for (int64_t i = 0; i < std::ssize(model_.groups()); ++i) {
    const auto& group = model_.groups()[i];
    if (frozen && group.thaws) {
      only_average(group.begin, group.end);
      continue;
    }
    updates_[i] += verdict.taken;
    const auto part = [&](const Tensor& flat) { return flat.defined() ? flat.slice(0, group.begin, group.end) : flat; };
    std::vector<Tensor> state(moments_.size());
    std::ranges::transform(moments_, state.begin(), part);
    update(config_.optimizer->rule(),
           {part(model_.flat()), part(gradients), state, divisor, rates_[i], group.weight_decay, updates_[i], skip,
            part(average_), average_share},
           backend_for(Kernel::kUpdate, gradients));
  }
  only_average(parameters, model_.flat().numel());
  return verdict.outcome;
}

TensorMap Updater::state() const {
  const std::string prefix = "optimizer/";
  TensorMap state;
  const auto names = config_.optimizer->state_names();
  for (size_t i = 0; i < names.size(); ++i) {
    for (const auto& [parameter, view] : model_.layout().views(moments_[i]))
      state[fmt::format("{}{}/{}", prefix, names[i], parameter)] = view;
  }
  for (int64_t i = 0; i < std::ssize(model_.groups()); ++i) {
    for (const std::string& parameter : model_.groups()[i].names)
      state[fmt::format("{}step/{}", prefix, parameter)] = updates_[i];
  }
  if (loss_scale_.defined()) state.insert({{"loss_scale/scale", loss_scale_}, {"loss_scale/steps", steps_at_scale_}});
  return state;
}

std::vector<Tensor> Updater::tensors() const {
  std::vector<Tensor> all = moments_;
  all.insert(all.end(), {updates_, loss_scale_, steps_at_scale_, average_});
  return all;
}

}  // namespace lockstep
