// NumPy's .npy files and MNIST's IDX files. Errors give the cause; the caller adds the file's name.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "core/tensor_map.h"
#include "formats/file_tree.h"

namespace lockstep {

/// A copy of `bytes` as a tensor. Refuses a shape that does not account for exactly these bytes.
Tensor tensor_from_bytes(std::string_view bytes, at::IntArrayRef shape, at::ScalarType type);

/// Reverses the bytes of each number.
Tensor from_big_endian(const Tensor& tensor);

/// Makes a tensor of some of the bytes of a file, as `tensor_from_bytes` does.
using MakeTensor = std::function<Tensor(std::string_view bytes, at::IntArrayRef shape, at::ScalarType type)>;

/// Refuses a shape that does not account for exactly so many bytes.
void require_size(uint64_t bytes, at::IntArrayRef shape, at::ScalarType type);

/// An array of numbers, or one of text.
struct Array {
  Tensor numbers;                  ///< Undefined for an array of text.
  std::vector<std::string> texts;  ///< In storage order.
};

bool starts_like_npy(std::string_view bytes);

Array parse_npy(std::string_view bytes, const MakeTensor& make = tensor_from_bytes);
Array parse_idx(std::string_view bytes);

/// Reads only the start of the file.
std::vector<int64_t> npy_shape(const File& file);

/// What comes before the data in a .npy file.
std::string npy_header(at::IntArrayRef shape, at::ScalarType type);

/// A .npy file of numbers that is read a row at a time, so that it need not fit in memory.
class NpyRows {
 public:
  explicit NpyRows(File file);

  [[nodiscard]] const std::vector<int64_t>& shape() const { return shape_; }
  [[nodiscard]] const File& file() const { return file_; }

  /// Threads may call this at once.
  [[nodiscard]] Tensor operator[](int64_t row) const;

 private:
  File file_;
  std::vector<int64_t> shape_;
  at::ScalarType type_;
  bool big_endian_;
  int64_t first_byte_;
  int64_t row_bytes_;
};

}  // namespace lockstep
