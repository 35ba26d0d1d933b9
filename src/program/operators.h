// The operators of LibTorch that a stored program may call.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include "program/graph.h"

namespace lockstep::program {

/// Looks up a name such as "aten::add.Tensor". Empty for an operator that could do anything but compute with tensors.
std::optional<c10::OperatorHandle> find_allowed_operator(const std::string& name);

Function function_of(const c10::OperatorHandle& handle);

/// Whether the result may share memory with the first argument.
bool may_return_alias(const c10::OperatorHandle& handle);

/// Makes the conversions that Python's argument parser makes and the dispatcher does not, such as a number to a tensor.
c10::IValue converted(c10::IValue value, const c10::Type& wanted);

}  // namespace lockstep::program
