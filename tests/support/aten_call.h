// What the hollow GPU and the CPU's recorder share: both see each ATen call just above its kernel, and repeat it later.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/record_function.h>
#include <torch/library.h>

#include <functional>
#include <vector>

namespace aten_call {

using Values = std::vector<c10::IValue>;

/// LibTorch itself has no use for this key, which lies between autograd and the back ends.
inline constexpr c10::DispatchKey kKey = c10::DispatchKey::Fake;

inline void pass_on(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Values* stack) {
  op.redispatchBoxed(keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, kKey), stack);
}

inline Values last(const Values& stack, size_t count) {
  return {stack.end() - static_cast<std::ptrdiff_t>(count), stack.end()};
}

/// `value` with `change` applied to each tensor in it.
inline c10::IValue with_tensors(const c10::IValue& value, const std::function<at::Tensor(const at::Tensor&)>& change) {
  if (value.isTensor()) return value.toTensor().defined() ? change(value.toTensor()) : value;
  if (!value.isList()) return value;
  const c10::List<c10::IValue> items = value.toList().copy();
  for (size_t i = 0; i < items.size(); ++i) items.set(i, with_tensors(items.get(i), change));
  return items;
}

inline Values with_tensors(Values values, const std::function<at::Tensor(const at::Tensor&)>& change) {
  for (c10::IValue& value : values) value = with_tensors(value, change);
  return values;
}

inline std::vector<at::Tensor> tensors_in(const Values& values) {
  std::vector<at::Tensor> found;
  with_tensors(values, [&](const at::Tensor& tensor) { return found.emplace_back(tensor); });
  return found;
}

/// Whether it only makes room or views, or leaves all work to other operators, which are then seen in their turn.
inline bool does_no_work(const c10::OperatorHandle& op) {
  const std::string& name = op.schema().name();
  const auto& results = op.schema().returns();
  const bool is_view = !results.empty() && results[0].alias_info() != nullptr && !results[0].alias_info()->isWrite();
  const bool is_composite = op.hasKernelForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd) &&
                            !op.hasKernelForDispatchKey(c10::DispatchKey::CPU);
  return is_view || op.hasTag(at::Tag::inplace_view) || name.starts_with("aten::empty") ||
         name.starts_with("aten::new_empty") || name.starts_with("aten::unsafe_") || name == "aten::_unsafe_view" ||
         name == "aten::_to_copy" || name == "aten::record_stream" || is_composite;
}

/// While one lives, calls on this thread go straight to their kernels, and nothing sees them.
class Unobserved {
 private:
  c10::impl::ExcludeDispatchKeyGuard excluded_{c10::autograd_dispatch_keyset_with_ADInplaceOrView |
                                               c10::autocast_dispatch_keyset | c10::DispatchKeySet(kKey)};
  at::DisableRecordFunctionGuard unrecorded_;
};

/// Copies what a call has just returned into the tensors that it returned when it was recorded.
inline void fill_results(const Values& found, const Values& recorded) {
  for (size_t i = 0; i < found.size(); ++i) {
    const std::vector<at::Tensor> sources = tensors_in({found[i]}), targets = tensors_in({recorded[i]});
    for (size_t k = 0; k < std::min(sources.size(), targets.size()); ++k) {
      const bool fits = sources[k].numel() == targets[k].numel() || sources[k].dim() == 0;
      if (fits && sources[k].const_data_ptr() != targets[k].const_data_ptr())
        targets[k].copy_(sources[k].dim() == 0 ? sources[k] : sources[k].reshape(targets[k].sizes()));
    }
  }
}

}  // namespace aten_call
