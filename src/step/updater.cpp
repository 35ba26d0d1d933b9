#include "step/updater.h"

#include "optim/adaptive_clip.h"

namespace lockstep {

Updater::Updater(const RunConfig& config, const Model& network, ModelState& model, const Device& device)
    : config_(config), network_(network), model_(model), device_(device) {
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
    if (network_.role_of(name).is_output_weight) continue;
    clipped_weights.push_back(weights.at(name));
    clipped_gradients.push_back(gradient);
  }
  clip_adaptively(clipped_weights, clipped_gradients, share);
}

Tensor Updater::apply(const Tensor& changes, const Tensor& losses, int64_t micro_batches, bool frozen) {
  const int64_t parameters = model_.groups().back().end;
  const Tensor gradients = changes.slice(0, 0, parameters);
  const Tensor buffer_changes = changes.slice(0, parameters);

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

  // The optimizer divides the gradients as it reads them. Adaptive clipping needs them divided before that.
  Tensor divisor = verdict.divisor;
  if (const auto share = config_.optimizer->adaptive_clip) {
    if (divisor.defined()) gradients.div_(divisor);
    divisor.reset();
    clip_units(gradients, *share);
  }

  for (int64_t number = 0; number < std::ssize(model_.groups()); ++number) {
    const ModelState::Range& group = model_.groups()[number];
    if (frozen && group.starts_frozen) {
      move_average_of(group.begin, group.end, verdict.skip);
    } else {
      update_group(number, gradients, divisor, verdict);
    }
  }
  move_average_of(parameters, model_.flat().numel(), verdict.skip);  // The buffers.
  return verdict.outcome;
}

void Updater::update_group(int64_t number, const Tensor& gradients, const Tensor& divisor, const Verdict& verdict) {
  const ModelState::Range& group = model_.groups()[number];
  const auto part_of = [&](const Tensor& flat) {
    return flat.defined() ? flat.slice(0, group.begin, group.end) : flat;
  };
  std::vector<Tensor> state(moments_.size());
  std::ranges::transform(moments_, state.begin(), part_of);

  updates_[number] += verdict.taken;
  const UpdateInputs flat{.parameters = part_of(model_.flat()),
                          .gradients = part_of(gradients),
                          .state = state,
                          .divisor = divisor,
                          .rate = rates_[number],
                          .weight_decay = group.weight_decay,
                          .updates = updates_[number],
                          .skip = verdict.skip,
                          .average = part_of(average_),
                          .average_share = average_share()};
  config_.optimizer->step({flat, group, group.layout, model_.precision().autocast});
}

/// For a range of the flat buffer that the optimizer does not touch.
void Updater::move_average_of(int64_t begin, int64_t end, const Tensor& skip) const {
  if (!average_.defined()) return;
  move_average(average_.slice(0, begin, end), model_.flat().slice(0, begin, end), average_share(), skip);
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
