// The entry points of the .cu files. No LibTorch header is included here, so nvcc builds them in seconds.
// A `stream` is a cudaStream_t. All kernels of a process must be on one stream, since they share scratch memory.
// The build links with_kernels.cpp and the .cu files, or no_kernels.cpp.
#pragma once

#include <cstdint>

#include "kernels/activation.h"
#include "kernels/assignment_solver.h"
#include "kernels/crop_geometry.h"
#include "kernels/retouch_program.h"
#include "kernels/row_sums.h"

namespace lockstep::kernels {

/// Where the kernels of this build run. Only the tests emulate them on the host.
enum class Home : uint8_t { kNowhere, kGpu, kHost };
Home home();

inline bool built() { return home() != Home::kNowhere; }

enum class Element : uint8_t { kFloat32, kFloat16, kBFloat16 };

/// Floats whose type the kernel finds out as it runs. Null if they are absent.
struct AnyFloats {
  void* data = nullptr;
  Element element = Element::kFloat32;
};

/// An element is dropped if 16 bits of a hash of `key` and its place are below `threshold`.
struct DropoutMask {
  const int64_t* key = nullptr;  ///< On the device. Null for no dropout.
  unsigned threshold = 0;
  float scale = 1;  ///< Of the elements that are kept.
};

/// A channels-last activation, as [images, rows, channels]. Sums are taken down the rows of each image.
struct ColumnShape {
  static constexpr int64_t kMostImages = 1 << 16;

  Element element;
  int64_t images, rows;
  int channels;
  const int32_t* used_rows = nullptr;  ///< On the device. Later rows are padding, and come out as zeros. Null for all.

  /// Channels that a thread loads at once: 16 bytes of them where the count allows it.
  [[nodiscard]] int lanes() const {
    const int widest = element == Element::kFloat32 ? 4 : 8;
    return channels % widest == 0 ? widest : 1;
  }

  /// A byte for each load, with a bit for each lane: whether the ReLU and dropout let it through.
  [[nodiscard]] int64_t mask_bytes() const { return images * rows * channels / lanes(); }
};

/// The maps of one pass over such an activation. `b` may be null, for zeros, and `out` if nothing is written.
struct ColumnMaps {
  const void *a, *b;
  void* out;
};

// Images

/// Bytes; or with a scale and a shift for each of the three colours, floats that are made of those bytes.
struct CropOutput {
  void* pixels;
  const float *scale, *shift;
};

/// Crops `count` images; see `crop_images`.
void crop(const uint8_t* pixels, const int64_t* crops, int64_t count, Canvas canvas, CropOutput out, void* stream);

void retouch(const RetouchBatch& batch, void* stream);

/// As `Recolouring`, with null for what is undefined. The images are [count, 3, pixels].
struct Recolour {
  int count, pixels;
  const float* images;
  float* out;
  const float *to_stains, *to_colours;  ///< [3, 3]
  const float *stains, *blends, *hue;
  int64_t stride;  ///< From one image's numbers to the next one's, in each of those three.
};

void recolour(const Recolour& batch, void* stream);

// Norms and activations

/// What a batch norm does to each channel.
struct NormNumbers {
  const float *weight, *bias;
  float *mean, *variance;  ///< Of the batch, which the forward pass then writes; or constants.
  float epsilon;
};

struct NormForward {
  NormNumbers numbers;
  const void* x;
  const void* residual;  ///< May be null.
  float momentum;
  float *running_mean, *running_variance;  ///< Null if the numbers are constants.
  void* y;
  uint8_t* mask;  ///< Out. May be null.
  Activation activation;
  DropoutMask dropout;  ///< After the activation, unless that is SiLU.
};

struct NormBackward {
  NormNumbers numbers;
  const void *dy, *x;   ///< With constant numbers, only SiLU needs `x`.
  int64_t dy_stride;    ///< From one of its rows to the next.
  const uint8_t* mask;  ///< Null with neither a ReLU nor dropout.
  float kept_scale;     ///< Of the elements that pass the mask.
  float* sums;          ///< Out, [2, channels]: the gradients of the bias and of the weight. Null for constants.
  void* dx;
  void* dresidual;  ///< May be null.
  bool silu;
};

void norm_act_forward(const ColumnShape& shape, const NormForward& arguments, void* stream);
void norm_act_backward(const ColumnShape& shape, const NormBackward& arguments, void* stream);

struct BiasAct {
  AnyFloats bias;  ///< [images, channels]
  Activation activation;
  DropoutMask dropout;  ///< Only after a ReLU.
};

/// out = dropout(activation(a + b + bias))
void bias_act_forward(const ColumnShape& shape, const ColumnMaps& maps, const BiasAct& layer, void* stream);

/// `a` is the output's gradient, and `b` is the output of a ReLU or the input of a SiLU.
void bias_act_backward(const ColumnShape& shape, const ColumnMaps& maps, const BiasAct& layer, AnyFloats dbias,
                       void* stream);

/// What the backward pass of a layer with a weight and a bias for each channel writes, beside the input's gradient.
struct ColumnGradients {
  static constexpr int kKinds = 4;

  float* scratch;  ///< [images, kKinds, channels]
  float *dweight, *dbias;
};

struct Grn {
  const float *weight, *bias;
  float epsilon;
  float *squares, *mean_norms;  ///< [images, 2, channels] and [images]. The forward pass writes them.
};

// In these four, `a` is the input. In the backward passes, `b` is the output's gradient.
void gelu_grn_forward(const ColumnShape& shape, const ColumnMaps& maps, const Grn& layer, void* stream);
void gelu_grn_backward(const ColumnShape& shape, const ColumnMaps& maps, const Grn& layer, const ColumnGradients& out,
                       void* stream);

struct GroupNorm {
  const float *weight, *bias;
  float epsilon;
  int groups;
  bool relu;
  float* statistics;  ///< [images, 2, channels]: mean and 1 / std. The forward pass writes them.
};

void group_norm_forward(const ColumnShape& shape, const ColumnMaps& maps, const GroupNorm& layer, void* stream);
void group_norm_backward(const ColumnShape& shape, const ColumnMaps& maps, const GroupNorm& layer,
                         const ColumnGradients& out, void* stream);

/// Layer norm of the rows of x + dropout(other). `other` may be null.
struct LayerNormRows {
  int64_t rows;
  int channels;
  AnyFloats x, other;
  DropoutMask dropout;
  const float* weight;
  float* statistics;  ///< [rows, 2]: mean and 1 / std. The forward pass writes them.
};

/// The result, a second copy of it, and its sum with positions; or their gradients. Any may be null.
struct LayerNormResults {
  AnyFloats stream, plain, placed;
};

struct LayerNormForward {
  const float* bias;
  float epsilon;
  AnyFloats positions;  ///< They repeat after `position_rows`.
  int64_t position_rows;
  LayerNormResults y;
};

struct LayerNormBackward {
  LayerNormResults dy;
  AnyFloats dx, dother;
  float *dweight, *dbias;
};

void layer_norm_forward(const LayerNormRows& in, const LayerNormForward& arguments, void* stream);
void layer_norm_backward(const LayerNormRows& in, const LayerNormBackward& arguments, void* stream);

/// out = (1 + epsilon) a + b, on `count` floats. With `depsilon`, the gradients: `b` is then that of the output.
void blend(int64_t count, const ColumnMaps& maps, const float* epsilon, float* depsilon, void* stream);

// Layers of single networks

/// A complex linear layer for each group, and the same as a real one; or their gradients. See `real_layer`.
struct ComplexLayer {
  int groups, width;
  float *weight, *bias;
  int64_t part_stride, group_stride, in_stride, out_stride;  ///< Of the weight.
  float *matrix, *offset;
};

/// Writes the real layer or, going `backward`, the complex one.
void complex_layer(const ComplexLayer& layer, bool backward, void* stream);

/// See `masked_spectrum`. The last four are null in the forward pass.
struct SpectrumMask {
  int64_t groups, count;
  int width;  ///< In floats, two to a complex number.
  const float *spectrum, *mask, *offset;
  float threshold;
  float* out;
  const float* dout;
  float *dspectrum, *dmask, *doffset;
};

void mask_spectrum(const SpectrumMask& arguments, void* stream);

/// The weights of `upsampled_conv`, or their gradients.
struct UpsampledWeights {
  int outs, ins;
  float* narrow;  ///< [outs, ins, 3, 3], with these strides.
  int64_t out_stride, in_stride, row_stride, column_stride;
  AnyFloats wide;  ///< [ins, 4, 4, outs]
};

/// Writes the wide ones or, going `backward`, the narrow ones.
void upsample_weights(const UpsampledWeights& weights, bool backward, void* stream);

// Losses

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

void assign(const Assignments& problems, void* stream);

// Graphs

void sum_rows(const SparseSum<float>& operation, void* stream);
void sum_rows(const MessageSum<float>& operation, void* stream);
void sum_rows(const MessageGradients<float>& operation, void* stream);

// The update

/// As `StepTotals`, with null for what is undefined, and 0 for no clipping.
struct StepVerdict {
  const float *row_norms, *losses, *buffer_changes;
  int64_t row_count, loss_count, buffer_count, counter_count;
  float* buffers;
  float buffer_share;
  int64_t* counters;
  float clip_norm;
  float* loss_scale;
  int32_t* steps_at_scale;
  int32_t growth_interval;
  float* out;  ///< [5]: the norm, 1 to skip, the scale that was used, the divisor, and 1 not to skip.
};

void judge_step(const StepVerdict& step, void* stream);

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

}  // namespace lockstep::kernels
