// The entry points of the .cu files. No LibTorch header is included here, so nvcc builds them in seconds.
// A `stream` is a cudaStream_t. The build links with_kernels.cpp and the .cu files, or no_kernels.cpp.
#pragma once

#include <cstdint>

#include "kernels/assignment_solver.h"
#include "kernels/column_pass.h"
#include "kernels/crop_geometry.h"
#include "kernels/retouch_program.h"
#include "kernels/row_sums.h"

namespace lockstep::kernels {

/// Whether the kernels are in this build.
bool built();

/// Crops `count` images; see `crop_images`.
void crop(const uint8_t* pixels, const int64_t* crops, int64_t count, Canvas canvas, uint8_t* out, void* stream);

void retouch(const RetouchBatch& batch, void* stream);

enum class Element : uint8_t { kFloat32, kFloat16, kBFloat16 };

/// A channels-last activation, as [rows, channels].
struct NormShape {
  Element element;
  int64_t rows;
  int channels;
  const int32_t* used_rows = nullptr;  ///< On the device. Later rows are padding, and come out as zeros. Null for all.

  /// Channels that a thread loads at once: 16 bytes of them where the count allows it.
  [[nodiscard]] int lanes() const {
    const int widest = element == Element::kFloat32 ? 4 : 8;
    return channels % widest == 0 ? widest : 1;
  }

  /// A byte for each load, with a bit for each lane: whether the ReLU let it through.
  [[nodiscard]] int64_t mask_bytes() const { return rows * channels / lanes(); }

  [[nodiscard]] int64_t workspace_floats() const;
};

struct NormForward {
  const void* x;
  const void* residual;  ///< May be null.
  const float *weight, *bias;
  float momentum, epsilon;
  float *running_mean, *running_variance;
  float* workspace;
  float* statistics;  ///< Out, [3, channels]: mean, 1 / std, weight / std.
  void* y;
  uint8_t* mask;  ///< Out. Null for no ReLU.
};

struct NormBackward {
  const void *dy, *x;
  const uint8_t* mask;
  const float* statistics;
  float* workspace;
  float* sums;  ///< Out, [2, channels]: the gradients of the bias and of the weight.
  void* dx;
  void* dresidual;  ///< May be null.
};

void norm_act_forward(const NormShape& shape, const NormForward& arguments, void* stream);
void norm_act_backward(const NormShape& shape, const NormBackward& arguments, void* stream);

void pass_columns(ColumnStep step, Element element, const ColumnPass<float>& pass, void* stream);

void assign(const Assignments& problems, void* stream);

void sum_rows(const SparseSum<float>& operation, void* stream);
void sum_rows(const MessageSum<float>& operation, void* stream);
void sum_rows(const MessageGradients<float>& operation, void* stream);

}  // namespace lockstep::kernels
