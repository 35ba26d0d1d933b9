// Lays many tensors, such as all parameters or all gradients, end to end in one flat buffer.
#pragma once

#include <string>
#include <vector>

#include "core/tensor_map.h"

namespace lockstep {

/// Flat parameters and gradients are padded to a multiple of this.
inline constexpr int64_t kFlatRow = 1024;

/// The L2 norm of each row of `kFlatRow` elements.
inline Tensor row_norms(const Tensor& flat) {
  return at::linalg_vector_norm(flat.view({-1, kFlatRow}), /*ord=*/2, /*dim=*/1);
}

/// The L2 norm, as a norm of row norms, because one running sum over millions of squares loses digits on CPU.
inline Tensor flat_norm(const Tensor& flat) { return row_norms(flat).square().sum().sqrt(); }

/// Where named tensors lie in one flat buffer, so that all of them move in one kernel or one message.
class FlatLayout {
 public:
  /// Each tensor starts at a multiple of this many elements, which aligns it for any kernel.
  static constexpr int64_t kAlignment = 64;

  /// Appends room for a dense tensor with the shape and strides of `like`.
  void add(std::string name, const Tensor& like) {
    slots_.push_back(
        {.name = std::move(name), .offset = size_, .sizes = like.sizes().vec(), .strides = like.strides().vec()});
    size_ += like.numel();
    pad_to(kAlignment);
  }

  void pad_to(int64_t multiple) { size_ = (size_ + multiple - 1) / multiple * multiple; }

  [[nodiscard]] int64_t size() const { return size_; }

  /// The tensors that lie within `flat`, as views of it.
  [[nodiscard]] TensorMap views(const Tensor& flat) const {
    TensorMap views;
    for (const auto& [name, offset, sizes, strides] : slots_) {
      if (offset < flat.numel()) views[name] = flat.as_strided(sizes, strides, flat.storage_offset() + offset);
    }
    return views;
  }

 private:
  struct Slot {
    std::string name;
    int64_t offset;
    std::vector<int64_t> sizes, strides;
  };

  std::vector<Slot> slots_;
  int64_t size_ = 0;
};

}  // namespace lockstep
