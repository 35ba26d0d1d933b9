// Fills in the `KernelTable` of one instruction set.
#include "kernels/cpu/kernel_table.h"
#include "kernels/cpu/vector/entry_points.h"

namespace lockstep::cpu::LOCKSTEP_ISA {

const KernelTable& kernel_table() {
  static const KernelTable kTable{.direct = kDirect,
                                  .winograd = kWinograd,
                                  .depthwise = kDepthwise,

                                  .linear_forward = linear_forward,
                                  .linear_input_gradient = linear_input_gradient,
                                  .linear_weight_gradient = linear_weight_gradient,
                                  .multiply_stack = multiply_stack,

                                  .blend_forward = blend_forward,
                                  .blend_backward = blend_backward,
                                  .pointwise_forward = pointwise_forward,
                                  .pointwise_backward = pointwise_backward,

                                  .batch_norm_forward = batch_norm_forward,
                                  .batch_norm_backward = batch_norm_backward,
                                  .layer_norm_forward = layer_norm_forward,
                                  .layer_norm_backward = layer_norm_backward,
                                  .pass_columns = pass_columns,

                                  .max_pool_forward = max_pool_forward,
                                  .max_pool_backward = max_pool_backward,

                                  .attention_forward = attention_forward,
                                  .attention_backward = attention_backward,

                                  .sum_rows = {sum_rows, sum_rows, sum_rows},
                                  .update = update};
  return kTable;
}

}  // namespace lockstep::cpu::LOCKSTEP_ISA
