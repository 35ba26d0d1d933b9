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

/// Bytes; or with a scale and a shift for each of the three colours, floats that are made of those bytes.
struct CropOutput {
  void* pixels;
  const float *scale, *shift;
};

/// Crops `count` images; see `crop_images`.
void crop(const uint8_t* pixels, const int64_t* crops, int64_t count, Canvas canvas, CropOutput out, void* stream);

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
  float* statistics;  ///< Out, [4, channels]: mean, 1 / std, weight / std, bias.
  void* y;
  uint8_t* mask;  ///< Out. Null for no ReLU.
  bool silu;      ///< Only with neither a residual nor a mask.
};

struct NormBackward {
  const void *dy, *x;
  const uint8_t* mask;
  const float* statistics;
  float* workspace;
  float* sums;  ///< Out, [2, channels]: the gradients of the bias and of the weight.
  void* dx;
  void* dresidual;  ///< May be null.
  bool silu;
};

void norm_act_forward(const NormShape& shape, const NormForward& arguments, void* stream);
void norm_act_backward(const NormShape& shape, const NormBackward& arguments, void* stream);

struct AnyFloats {
  void* data = nullptr;
  Element element = Element::kFloat32;
};

/// Layer norm of the rows of x + other, which may be null.
struct LayerNormRows {
  int64_t rows;
  int channels;
  AnyFloats x, other;
  const float* weight;
  float* statistics;  ///< [rows, 2]: mean and 1 / std. The forward pass writes them.
};

struct LayerNormGradients {
  AnyFloats dy, dx, dother;
  int slots;    ///< The parts that the rows are dealt to. Each has its own sums.
  float* sums;  ///< Out, [slots, 2, channels]: the gradients of the weight and of the bias.
};

void layer_norm_forward(const LayerNormRows& in, const float* bias, float epsilon, AnyFloats y, void* stream);
void layer_norm_backward(const LayerNormRows& in, const LayerNormGradients& out, void* stream);

/// The losses of `pixel_classification`, or their gradients.
struct PixelLosses {
  int64_t images, pixels;  ///< Pixels of one image.
  int channels;
  const float* logits;
  int64_t stride;  ///< From one pixel's logits to the next one's.
  const int64_t* labels;
  const float* weights;  ///< Of the channels; null for ones.
  float on, off;         ///< The target of the labelled channel, and of the others.
  float gamma;
  const float* dsums;  ///< The gradient of each image's sum; null in the forward pass.
  float* out;          ///< A loss for each pixel, or a gradient for each logit.
};

void pixel_losses(const PixelLosses& losses, void* stream);

/// The generalised IoU of `count` pairs of boxes, and its `slopes` [count, 4] by the first of each.
void box_overlaps(const float* a, const float* b, int64_t count, float* overlaps, float* slopes, void* stream);

struct UpdateRule {
  enum class Kind : uint8_t { kSgd, kAdam, kAdamW };

  Kind kind;
  double momentum;  ///< Adam's first beta.
  double dampening = 0;
  bool nesterov = false;
  double square_momentum = 0, epsilon = 0;
};

/// As `UpdateInputs`, with null for what is undefined or absent. The count is a multiple of 4.
struct FlatUpdate {
  int64_t count;
  float *parameters, *velocity, *squares, *greatest_squares, *average;
  const float *gradients, *divisor, *rate, *updates, *skip;
  float weight_decay, average_share;
};

void update(const UpdateRule& rule, const FlatUpdate& flat, void* stream);

void pass_columns(ColumnStep step, Element element, const ColumnPass<float>& pass, void* stream);

void assign(const Assignments& problems, void* stream);

void sum_rows(const SparseSum<float>& operation, void* stream);
void sum_rows(const MessageSum<float>& operation, void* stream);
void sum_rows(const MessageGradients<float>& operation, void* stream);

}  // namespace lockstep::kernels
