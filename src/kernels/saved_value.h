// Keeps a plain C++ value from an autograd function's forward pass for its backward pass.
#pragma once

#include <torch/csrc/autograd/custom_function.h>

namespace lockstep {

template <class T>
struct SavedValue : torch::CustomClassHolder {
  explicit SavedValue(T value) : value(std::move(value)) {}

  T value;
};

/// Saves `value` in the context. A context holds only one such value.
template <class T>
void save_value(torch::autograd::AutogradContext* context, T value) {
  context->saved_data["value"] = c10::IValue::make_capsule(c10::make_intrusive<SavedValue<T>>(std::move(value)));
}

/// Returns the value that `save_value` saved. `T` must be the same type.
template <class T>
const T& saved_value(torch::autograd::AutogradContext* context) {
  return dynamic_cast<const SavedValue<T>&>(*context->saved_data["value"].toCapsule()).value;
}

}  // namespace lockstep
