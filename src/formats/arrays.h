// NumPy's .npy files and MNIST's IDX files. Errors give the cause; the caller adds the file's name.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/tensor_map.h"

namespace lockstep {

/// A copy of `bytes` as a tensor. Refuses a shape that does not account for exactly these bytes.
Tensor tensor_from_bytes(std::string_view bytes, at::IntArrayRef shape, at::ScalarType type);

struct Array {
  Tensor numbers;                  ///< Undefined for an array of text.
  std::vector<std::string> texts;  ///< In storage order.
};

Array parse_npy(std::string_view bytes);
Array parse_idx(std::string_view bytes);

}  // namespace lockstep
