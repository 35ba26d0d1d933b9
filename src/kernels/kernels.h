// The entry points of the CUDA kernels, and the plain structs that they take. No LibTorch header is included here, so
// nvcc builds the .cu files in seconds. The header with the same name as a .cu file has the tensor interface.
//
// A `stream` is a cudaStream_t. Kernels share scratch memory, so a process runs them on the compute stream and the side
// stream alone, each of which has its own. A name such as `dx` is the gradient of the loss with respect to `x`.
//
// The build links either with_kernels.cpp and the .cu files, or their stand-in, no_kernels.cpp.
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

/// An array of floats whose type the kernel looks up at run time. `data` is null for an absent array.
struct AnyFloats {
  void* data = nullptr;
  Element element = Element::kFloat32;
};

/// Describes dropout. An element is dropped if 16 bits of a hash of `key` and its index are below `threshold`.
struct DropoutMask {
  const int64_t* key = nullptr;  ///< On the device. Null for no dropout.
  unsigned threshold = 0;
  float scale = 1;  ///< Multiplies the elements that are kept.
};

/// The shape of a channels-last activation, as [images, rows, channels]. A row is a pixel, and a column is one channel
/// of one image. Sums are taken down the columns.
struct ColumnShape {
  static constexpr int64_t kMostImages = 1 << 16;

  Element element;
  int64_t images, rows;
  int channels;
  const int32_t* used_rows = nullptr;  ///< On the device. Later rows are padding, and come out as zeros. Null for all.
  bool on_side_stream = false;

  /// The number of channels that a thread loads at once: 16 bytes of them if that divides the channels, and otherwise
  /// one.
  [[nodiscard]] int lanes() const {
    const int widest = element == Element::kFloat32 ? 4 : 8;
    return channels % widest == 0 ? widest : 1;
  }

  /// The size of the mask that batch norm saves. It has one byte per load and one bit per lane, which says whether the
  /// ReLU and dropout let the element through.
  [[nodiscard]] int64_t mask_bytes() const { return images * rows * channels / lanes(); }
};

/// The two inputs and the output of one pass over such an activation. A null `b` stands for zeros, and `out` is null if
/// the pass writes no elements.
struct ColumnMaps {
  const void *a, *b;
  void* out;
};

struct MapSides {
  int height, width;
};

// Images

/// The images that are cropped, as bytes or as floats.
struct CropInput {
  const void* pixels;
  bool holds_floats;
};

/// Where cropped images go. `pixels` has the type of the input if `scale` is null, and otherwise holds floats that have
/// been normalised with a scale and a shift for each channel.
struct CropOutput {
  void* pixels;
  const float *scale, *shift;
  int channels;  ///< It is 3 for bytes.
};

/// Crops `count` images; see `crop_images`.
void crop(CropInput in, const int64_t* crops, int64_t count, Canvas canvas, CropOutput out, void* stream);

void retouch(const RetouchBatch& batch, void* stream);

/// The pointers of a `Recolouring`, with null for its undefined tensors. The images are [count, 3, pixels].
struct Recolour {
  int count, pixels;
  const float* images;
  float* out;
  const float *to_stains, *to_colours;  ///< [3, 3]
  const float *stains, *blends, *hue;
  int64_t stride;  ///< From one image's row to the next, in `stains`, `blends` and `hue`.
};

void recolour(const Recolour& batch, void* stream);

// Norms and activations

/// The parameters and the statistics of a batch norm, with one number per channel.
struct NormNumbers {
  const float *weight, *bias;
  float *mean, *variance;  ///< In training, the batch's, which the forward pass writes. Otherwise constants.
  float epsilon;
};

struct NormForward {
  NormNumbers numbers;
  const void* x;
  const void* residual;  ///< May be null.
  float momentum;
  float *running_mean, *running_variance;  ///< Null if the numbers are constants.
  void* y;
  uint8_t* mask;  ///< An output of `mask_bytes()` bytes. May be null.
  Activation activation;
  DropoutMask dropout;  ///< Follows the activation, which must not be SiLU.
};

struct NormBackward {
  NormNumbers numbers;
  const void *dy, *x;     ///< With constant numbers, only SiLU needs `x`.
  int64_t dy_stride;      ///< The distance between two rows of `dy`.
  const void* second_dy;  ///< Added to `dy`, unless it is null, as it must be for SiLU. It has no gaps between rows.
  const uint8_t* mask;    ///< Null with neither a ReLU nor dropout.
  float kept_scale;       ///< Dropout's factor for the elements that pass the mask.
  float* sums;            ///< Out, [2, channels]: the gradients of the bias and of the weight. Null for constants.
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

/// Computes out = dropout(activation(a + b + bias)).
void bias_act_forward(const ColumnShape& shape, const ColumnMaps& maps, const BiasAct& layer, void* stream);

/// `a` is the output's gradient, and `b` is the output of a ReLU or the input of a SiLU.
void bias_act_backward(const ColumnShape& shape, const ColumnMaps& maps, const BiasAct& layer, AnyFloats dbias,
                       void* stream);

/// The gradients of a layer's weight and bias, which have one number per channel, and the scratch memory for their
/// sums.
struct ColumnGradients {
  static constexpr int kKinds = 4;

  float* scratch;  ///< [images, kKinds, channels]
  float *dweight, *dbias;
};

/// The parameters and the statistics of global response normalisation.
struct Grn {
  const float *weight, *bias;
  float epsilon;
  float *squares, *mean_norms;  ///< [images, 2, channels] and [images]. The forward pass writes them.
};

// In the GRN and the group norm functions, `maps.a` is the input. In their backward passes, `maps.b` is the output's
// gradient.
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

/// The inputs of a layer norm over the rows of x + dropout(other). `other` may be null.
struct LayerNormRows {
  /// Whether the kernels can take rows this long, which they hold in registers.
  static bool can_hold(int64_t channels) { return channels <= (channels % 4 == 0 ? 1024 : 256); }

  int64_t rows;
  int channels;
  AnyFloats x, other;
  DropoutMask dropout;
  const float* weight;
  float* statistics;  ///< [rows, 2]: mean and 1 / std. The forward pass writes them.
};

/// The three outputs that `Tokens` describes, or their gradients. Any may be null.
struct LayerNormResults {
  AnyFloats stream, plain, placed;
};

struct LayerNormForward {
  const float* bias;
  float epsilon;
  AnyFloats positions;  ///< Position embeddings, which repeat after `position_rows` rows.
  int64_t position_rows;
  LayerNormResults y;
};

struct LayerNormBackward {
  LayerNormResults dy;
  AnyFloats dx, dother;
  int parts;         ///< The rows are dealt to this many blocks.
  float* part_sums;  ///< Out, [parts, 2, channels]: each block's part of the gradients of the weight and the bias.
};

void layer_norm_forward(const LayerNormRows& in, const LayerNormForward& arguments, void* stream);
void layer_norm_backward(const LayerNormRows& in, const LayerNormBackward& arguments, void* stream);

/// Computes out = (1 + epsilon) * a + b on `count` floats. If `depsilon` is not null, it computes the gradients
/// instead: `b` is then the output's gradient, and `out` gets that of `a`.
void blend(int64_t count, const ColumnMaps& maps, const float* epsilon, float* depsilon, void* stream);

// Layers that look at neighbouring pixels. Their maps are channels-last.

/// A convolution of each channel on its own, padded by half the side of its weights [channels, side, side].
struct Depthwise {
  static constexpr int kLanes = 4;

  static bool has_kernel(int64_t channels, int64_t side, int64_t stride) {
    const bool has_form = ((side == 3 || side == 5) && stride <= 2) || (side == 7 && stride == 1);
    return has_form && channels % kLanes == 0;
  }

  Element element;  ///< Of the maps, the weights and the bias.
  int64_t images;
  int channels, side, stride;
  MapSides in, out;
};

/// From the input to the output, or from the output's gradient to the input's. `bias` may be null.
struct DepthwisePass {
  const void *source, *weight, *bias;
  void* result;
};

struct DepthwiseSums {
  const void *x, *dy;
  int parts;         ///< As `depthwise_parts` gives them.
  float* part_sums;  ///< Out: for each part of the pixels, the gradient of the weights and then that of the bias.
};

void depthwise_forward(const Depthwise& conv, const DepthwisePass& pass, void* stream);
void depthwise_input_gradient(const Depthwise& conv, const DepthwisePass& pass, void* stream);
int depthwise_parts(const Depthwise& conv);
void depthwise_weight_gradient(const Depthwise& conv, const DepthwiseSums& job, void* stream);

/// A 3 x 3 max-pool with a stride of 2 and a padding of 1.
struct HalvingPool {
  Element element;
  int64_t images;
  int channels;
  MapSides in, out;
  uint8_t* places;  ///< One for each element of the output. The forward pass writes them, unless this is null.
};

void max_pool_forward(const HalvingPool& pool, const void* x, void* y, void* stream);
void max_pool_backward(const HalvingPool& pool, const void* dy, void* dx, void* stream);

// Layers that only one network uses

/// A complex linear layer for each group and the equivalent real layer, or the gradients of both. See `real_layers`.
struct ComplexLayer {
  int groups, width, copies;
  float *weight, *bias;
  int64_t part_stride, group_stride, in_stride, out_stride;  ///< The strides of `weight`.
  float *matrix, *offset;
};

/// Writes two real layers of one shape from the complex ones. With `backward`, it writes the gradients of those
/// instead.
void complex_layers(const ComplexLayer& first, const ComplexLayer& second, bool backward, void* stream);

/// The arguments of `masked_spectrum`. The four gradients are null in the forward pass.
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

/// The 3 x 3 and the 4 x 4 weights of `upsampled_conv`, or the gradients of both.
struct UpsampledWeights {
  int outs, ins;
  float* narrow;  ///< [outs, ins, 3, 3], with these strides.
  int64_t out_stride, in_stride, row_stride, column_stride;
  AnyFloats wide;  ///< [ins, 4, 4, outs]
};

/// Writes the 4 x 4 weights from the 3 x 3 ones. With `backward`, it writes the gradient of the 3 x 3 ones instead.
void upsample_weights(const UpsampledWeights& weights, bool backward, void* stream);

// Losses

/// The arguments of `sums_of_places`. `sums` is [images, 3, slots], and must hold zeros.
struct PlaceSums {
  const int64_t* ids;
  int64_t images;
  MapSides sides;
  int64_t slots;
  int64_t* sums;
};

void sum_places(const PlaceSums& job, void* stream);

/// The arguments of `pixel_classification`, for its forward or its backward pass.
struct PixelLosses {
  int64_t images, pixels;  ///< Pixels of one image.
  int channels;
  const float* logits;
  int64_t stride;  ///< From one pixel's logits to the next one's.
  const int64_t* labels;
  const float* weights;  ///< One per class, or null for ones.
  float on, off;         ///< The target of the labelled channel, and of the others.
  float gamma;
  const float* dsums;  ///< The gradient of each image's sum; null in the forward pass.
  float* out;          ///< A loss for each pixel, or a gradient for each logit.
};

void pixel_losses(const PixelLosses& losses, void* stream);

/// Computes the generalised IoU of `count` pairs of boxes, and its `derivatives` [count, 4] with respect to `a`.
void box_overlaps(const float* a, const float* b, int64_t count, float* overlaps, float* derivatives, void* stream);

void assign(const Assignments& problems, void* stream);

// Graphs

void sum_rows(const SparseSum<float>& operation, void* stream);
void sum_rows(const MessageSum<float>& operation, void* stream);
void sum_rows(const MessageGradients<float>& operation, void* stream);

// The update

/// The pointers of a `StepTotals`, with null for its undefined tensors. A `clip_norm` of 0 means no clipping.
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

/// The optimizer that the fused update runs, and its hyperparameters.
struct UpdateRule {
  enum class Kind : uint8_t { kSgd, kAdam, kAdamW };

  Kind kind;
  double momentum;  ///< For Adam, the first beta.
  double dampening = 0;
  bool nesterov = false;
  double square_momentum = 0;  ///< Adam's second beta.
  double epsilon = 0;
};

/// The pointers of an `UpdateInputs`, with null for what is undefined or absent. `count` is a multiple of 4.
struct FlatUpdate {
  int64_t count;
  float *parameters, *velocity, *squares, *greatest_squares, *average;
  const float *gradients, *divisor, *rate, *updates, *skip;
  float weight_decay, average_share;
};

void update(const UpdateRule& rule, const FlatUpdate& flat, void* stream);

}  // namespace lockstep::kernels
