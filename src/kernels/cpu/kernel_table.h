// The table of function pointers through which the program calls the CPU kernels of one instruction set. No kernel's
// result depends on the number of threads.
#pragma once

#include "kernels/cpu/operations.h"

namespace lockstep::cpu {

/// The three operations of kernels/row_sums.h, callable as one overloaded function.
struct RowSums {
  void (*sparse)(const kernels::SparseSum<float>&);
  void (*messages)(const kernels::MessageSum<float>&);
  void (*message_gradients)(const kernels::MessageGradients<float>&);

  void operator()(const kernels::SparseSum<float>& operation) const { sparse(operation); }
  void operator()(const kernels::MessageSum<float>& operation) const { messages(operation); }
  void operator()(const kernels::MessageGradients<float>& operation) const { message_gradients(operation); }
};

struct KernelTable {
  ConvolutionMethod direct;  ///< Needs contiguous weights, with no dilation and no groups.

  /// Needs a 3 x 3 kernel whose padding equals its dilation. It may be strided, dilated or upsampled, but only one of
  /// these.
  ConvolutionMethod winograd;

  ConvolutionMethod depthwise;  ///< Needs a kernel of at most `kLargestDepthwiseKernel`, with no dilation.

  /// The results are contiguous. `dbias` may be null.
  void (*linear_forward)(const Linear&, const Finish&, float* y);
  void (*linear_input_gradient)(const Linear&, const Matrix& dy, float* dx);
  void (*linear_weight_gradient)(const Linear&, const Matrix& dy, float* dweight, float* dbias);

  void (*multiply_stack)(const StackProduct&, const float* stack, float* out);

  void (*blend_forward)(const Blend&, const float* rest, float* y);
  void (*blend_backward)(const Blend&, const float* dy, float* dx, float* dfactor);

  /// `added` may be null. So may the backward pass's `x`, if the curve is the identity.
  void (*pointwise_forward)(const Pointwise&, const float* x, const float* added, float* y);
  void (*pointwise_backward)(const Pointwise&, const float* x, const float* dy, float* dx);

  /// `residual` may be null, and must be null with SiLU.
  void (*batch_norm_forward)(const NormRows&, const NormParameters&, const void* residual);
  void (*batch_norm_backward)(const NormRows&, const NormGradients&);

  /// `sums` is [2, channels]: the gradients of the weight and of the bias.
  void (*layer_norm_forward)(const LayerNormRows&, const float* bias, float epsilon, float* y);
  void (*layer_norm_backward)(const LayerNormRows&, const float* dy, float* dx, float* sums);

  /// A step that sums leaves each image's totals in the first of its slots.
  void (*pass_columns)(kernels::ColumnStep, kernels::Element, const kernels::ColumnPass<float>&);

  void (*max_pool_forward)(const MaxPool&, const float* x, float* y);
  void (*max_pool_backward)(const MaxPool&, const float* dy, float* dx);

  void (*attention_forward)(const Attention&, const Heads& y);
  void (*attention_backward)(const Attention&, const AttentionGradients&);

  RowSums sum_rows;

  void (*update)(const kernels::UpdateRule&, const kernels::FlatUpdate&);
};

namespace avx512 {
const KernelTable& kernel_table();
}
namespace avx2 {
const KernelTable& kernel_table();
}
namespace portable {
const KernelTable& kernel_table();
}

}  // namespace lockstep::cpu
