// Files of `torch.save`, in the zip format and in the one before it. Nothing that they name is imported or called.
#pragma once

#include <string_view>

#include "core/tensor_map.h"

namespace lockstep {

/// The file's state dict: the outermost dict if that holds tensors, or else the one under `model`, `state_dict` or the
/// like. The tensors are views, whose elements may overlap. Errors give the cause; the caller adds the file's name.
TensorMap decode_torch_file(std::string_view bytes);

/// A state dict that `torch.load` reads.
std::string encode_torch_file(const TensorMap& tensors);

}  // namespace lockstep
