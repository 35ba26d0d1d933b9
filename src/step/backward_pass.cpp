#include "step/backward_pass.h"

#include <torch/csrc/autograd/autograd.h>

#include "kernels/side_gradients.h"

namespace lockstep {

std::vector<GradientSum::Slice> slice_gradients(const Job& job) {
  const ModelState& model = job.model;
  // Shared norms exchange sums within the pass, where an idle rank could not keep the same order.
  if (*job.config.train.deterministic || job.config.train.sync_norm || !job.placement.launched)
    return {{0, model.parameters().numel()}};

  const std::vector<std::string> registered = job.task.model.module->named_parameters().keys();
  std::multimap<int64_t, GradientSum::Slice, std::greater<>> by_first_layer;
  for (const ModelState::Range& group : model.groups()) {
    int64_t end = group.end;
    for (const std::string& name : group.names | std::views::reverse) {
      const int64_t begin = model.trained().at(name).storage_offset();
      if (end - begin < job.config.train.slice_size && begin > group.begin) continue;
      const int64_t first_layer = std::ranges::find(registered, name) - registered.begin();
      by_first_layer.emplace(first_layer, GradientSum::Slice{begin, end});
      end = begin;
    }
  }

  const auto slices = by_first_layer | std::views::values;
  return {slices.begin(), slices.end()};
}

BackwardPass::BackwardPass(const Job& job, const Tensor& vector, const std::vector<GradientSum::Slice>& slices,
                           std::function<void(size_t)> written)
    : slices_(slices.size()), written_(std::move(written)), next_(slices.size()), one_(vector.new_ones({})) {
  const TensorMap slots = job.model.layout().views(vector);
  for (const auto& [name, parameter] : job.model.trained()) {
    const auto holder = std::ranges::find_if(slices, [offset = parameter.storage_offset()](const auto& slice) {
      return slice.begin <= offset && offset < slice.end;
    });
    if (holder != slices.end())  // An empty tensor may lie at the very end.
      slices_[holder - slices.begin()].push_back(
          {parameter, slots.at(name), job.task.model.role_of(name).starts_frozen});
  }

  allow_side_gradients(slices_.size() == 1);

  // The last slice is written when the pass has ended, and so needs no hooks.
  for (size_t i = 0; i + 1 < slices_.size(); ++i) {
    for (Entry& entry : slices_[i]) {
      entry.hook = entry.parameter.register_hook([this, &entry](const Tensor& gradient) {
        entry.gradient = gradient;
        write_slices(/*finished=*/false);
      });
    }
  }
}

BackwardPass::~BackwardPass() {
  for (const Entry& entry : slices_ | std::views::join) {
    if (entry.hook) entry.parameter.remove_hook(*entry.hook);
  }
}

void BackwardPass::set_frozen(bool frozen) {
  for (const Entry& entry : slices_ | std::views::join)
    entry.parameter.set_requires_grad(!frozen || !entry.starts_frozen);
}

void BackwardPass::run(const Tensor& terms, const Tensor& scale) {
  std::vector<Tensor> parameters;
  for (Entry& entry : slices_ | std::views::join) {
    entry.gradient.reset();  // A recording that failed may have left one.
    if (entry.parameter.requires_grad()) parameters.push_back(entry.parameter);
  }

  next_ = 0;
  const Tensor dterms = (scale.defined() ? scale : one_).type_as(terms).expand_as(terms);
  const std::vector<Tensor> gradients = torch::autograd::grad({terms}, parameters, {dterms}, /*retain_graph=*/{},
                                                              /*create_graph=*/false, /*allow_unused=*/true);

  for (auto next = gradients.begin(); Entry& entry : slices_ | std::views::join) {
    if (entry.parameter.requires_grad()) entry.gradient = *next++;
  }
  write_slices(/*finished=*/true);
  for (Entry& entry : slices_ | std::views::join) entry.gradient.reset();
}

void BackwardPass::write_slices(bool finished) {
  const auto is_due = [](const Entry& entry) { return entry.parameter.requires_grad() && !entry.gradient.defined(); };
  while (next_ < slices_.size() && (finished || std::ranges::none_of(slices_[next_], is_due))) {
    // A list is copied by one kernel only if its gradients have one type, and all lie in memory as their slots do.
    std::map<std::pair<at::ScalarType, bool>, std::array<std::vector<Tensor>, 2>> lists;
    for (const Entry& entry : slices_[next_]) {
      if (!entry.parameter.requires_grad()) continue;
      const Tensor gradient = is_due(entry) ? at::zeros_like(entry.slot) : entry.gradient;
      auto& [slots, gradients] =
          lists[{gradient.scalar_type(), gradient.is_contiguous(entry.slot.suggest_memory_format())}];
      slots.push_back(entry.slot);
      gradients.push_back(gradient);
    }

    for (const auto& [slots, gradients] : lists | std::views::values) at::_foreach_copy_(slots, gradients);
    written_(next_);
    ++next_;
  }
}

}  // namespace lockstep
