#include "job/model_state.h"

#include <fmt/ranges.h>

#include "core/error.h"
#include "core/text.h"

namespace lockstep {

void copy_tensors(const TensorMap& source, const TensorMap& target, const std::string& file) {
  std::vector<std::string> problems;
  for (const auto& [name, tensor] : target) {
    if (!source.contains(name)) {
      problems.push_back(name + " is missing");
    } else if (source.at(name).sizes() != tensor.sizes()) {
      problems.push_back(
          fmt::format("{} is {} where {} is needed", name, source.at(name).sizes().vec(), tensor.sizes().vec()));
    }
  }
  for (const auto& [name, tensor] : source) {
    if (!target.contains(name)) problems.push_back(name + " is left over");
  }

  if (!problems.empty()) throw InputError("{} does not fit this config: {}", file, list_some(problems, 6));
  for (const auto& [name, tensor] : target) tensor.copy_(source.at(name));
}

ModelState::ModelState(const Task& task, const RunConfig& config, at::Device device)
    : precision_(*config.train.precision),
      format_(config.train.channels_last && task.model.takes_channels_last ? at::MemoryFormat::ChannelsLast
                                                                           : at::MemoryFormat::Contiguous),
      takes_float64_(task.model.takes_float64) {
  const at::NoGradGuard no_grad;

  std::vector<TrainedParameter> parameters;
  for (const auto& entry : task.model.module->named_parameters()) {
    const std::string& name = entry.key();
    model_[name] = entry.value();
    if (!entry.value().requires_grad()) continue;
    trained_[name] = entry.value();

    const int64_t rows = entry.value().dim() > 1 ? entry.value().size(0) : 1;
    parameters.push_back({.name = name,
                          .role = task.model.role_of(name),
                          .is_vector = entry.value().dim() <= 1,
                          .is_matrix = rows > 1 && entry.value().numel() > rows});
  }

  TensorMap buffers;
  std::vector<Tensor> counters;
  for (const auto& entry : task.model.module->named_buffers()) {
    model_[entry.key()] = entry.value();
    if (entry.value().is_floating_point()) buffers[entry.key()] = entry.value();
    if (entry.key().ends_with("num_batches_tracked")) counters.push_back(entry.value());
  }
  for (const auto& [name, tensor] : task.objective->description.state) buffers["task/" + name] = tensor;

  // set_data changes what a handle points to, so the modules' own copies of the handles follow.
  const TensorMap conformed = precision_.conform(model_, format_, /*keep_float64=*/false);
  for (const auto& [name, tensor] : model_) tensor.set_data(conformed.at(name).to(device));

  lay_out_parameters(parameters, config);
  for (const auto& [name, tensor] : buffers) layout_.add(name, tensor);
  move_into_flat_buffer(buffers, device);
  gather_counters(counters, device);
}

void ModelState::lay_out_parameters(const std::vector<TrainedParameter>& parameters, const RunConfig& config) {
  const int64_t batch_size = config.train.batch_size;
  const double lr_factor =
      static_cast<double>(batch_size) / static_cast<double>(config.optimizer->lr_batch_size.value_or(batch_size));

  for (ParameterGroup& group : config.optimizer->make_groups(parameters)) {
    group.lr *= lr_factor;
    const int64_t begin = layout_.size();
    FlatLayout group_layout;
    for (const std::string& name : group.names) {
      layout_.add(name, trained_.at(name));
      group_layout.add(name, trained_.at(name));
    }
    layout_.pad_to(kFlatRow);
    groups_.push_back({std::move(group), begin, layout_.size(), std::move(group_layout)});
  }
}

void ModelState::move_into_flat_buffer(const TensorMap& buffers, at::Device device) {
  flat_ = at::zeros(layout_.size(), at::device(device).dtype(precision_.storage));
  for (const auto& [name, view] : layout_.views(flat_)) {
    const Tensor& tensor = trained_.contains(name) ? trained_.at(name) : buffers.at(name);
    view.copy_(tensor);
    tensor.set_data(view);
  }
}

void ModelState::gather_counters(const std::vector<Tensor>& counters, at::Device device) {
  counters_ = at::zeros(std::ssize(counters), at::device(device).dtype(at::kLong));
  for (int64_t i = 0; i < std::ssize(counters); ++i) {
    counters_[i].copy_(counters[i]);
    counters[i].set_data(counters_[i]);
  }
}

TensorMap ModelState::weights(const Tensor& flat) const {
  const TensorMap views = layout_.views(flat);
  TensorMap weights;
  for (const auto& [name, tensor] : model_) weights[name] = views.contains(name) ? views.at(name) : tensor.detach();
  return weights;
}

TensorMap ModelState::objective_state(const Tensor& flat) const {
  TensorMap views = layout_.views(flat);
  std::erase_if(views, [&](const auto& entry) { return model_.contains(entry.first); });
  return views;
}

TensorMap ModelState::changed_by_forward() const {
  TensorMap tensors{{"", buffers()}};
  std::set<const void*> listed;
  for (const auto& [name, tensor] : model_) {
    if (!tensor.is_floating_point() && listed.insert(tensor.const_data_ptr()).second) tensors[name] = tensor;
  }
  return tensors;
}

}  // namespace lockstep
