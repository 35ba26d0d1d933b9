// The functions that each instruction set's copy of this folder puts into its `KernelTable`. They are described in
// kernels/cpu/kernel_table.h.
#pragma once

#include "kernels/cpu/operations.h"

namespace lockstep::cpu::LOCKSTEP_ISA {

extern const ConvolutionMethod kDirect, kWinograd, kDepthwise;

void linear_forward(const Linear& layer, const Finish& finish, float* y);
void linear_input_gradient(const Linear& layer, const Matrix& dy, float* dx);
void linear_weight_gradient(const Linear& layer, const Matrix& dy, float* dweight, float* dbias);
void multiply_stack(const StackProduct& product, const float* stack, float* out);

void blend_forward(const Blend& blend, const float* rest, float* y);
void blend_backward(const Blend& blend, const float* dy, float* dx, float* dfactor);
void pointwise_forward(const Pointwise& operation, const float* x, const float* added, float* y);
void pointwise_backward(const Pointwise& operation, const float* x, const float* dy, float* dx);

void batch_norm_forward(const NormRows& rows, const NormParameters& norm, const void* residual);
void batch_norm_backward(const NormRows& rows, const NormGradients& gradients);
void layer_norm_forward(const LayerNormRows& in, const float* bias, float epsilon, float* y);
void layer_norm_backward(const LayerNormRows& in, const float* dy, float* dx, float* sums);
void pass_columns(kernels::ColumnStep step, kernels::Element element, const kernels::ColumnPass<float>& pass);

void max_pool_forward(const MaxPool& pool, const float* x, float* y);
void max_pool_backward(const MaxPool& pool, const float* dy, float* dx);
void attention_forward(const Attention& in, const Heads& y);
void attention_backward(const Attention& in, const AttentionGradients& gradients);

void sum_rows(const kernels::SparseSum<float>& operation);
void sum_rows(const kernels::MessageSum<float>& operation);
void sum_rows(const kernels::MessageGradients<float>& operation);

void update(const kernels::UpdateRule& rule, const kernels::FlatUpdate& flat);

}  // namespace lockstep::cpu::LOCKSTEP_ISA
