// The CUDA kernels of `bias_act`, written as steps for column_pass.cuh.
#include "kernels/column_pass.cuh"

namespace lockstep::kernels {
namespace {

struct BiasStep {
  BiasAct layer;
  int channels;

  __device__ float column(int64_t image, int channel) const { return load_one(layer.bias, image * channels + channel); }
};

// What is costly is a template parameter, or the compiler may compute it for all and then choose.
template <bool kSilu, bool kDropout>
struct AddBias : BiasStep {
  __device__ ColumnTerms terms(float bias, float x, float other, uint64_t place) const {
    const float y = activated<kSilu>(x + other + bias, layer.activation == Activation::kRelu);
    return {kDropout ? y * dropout_factor(layer.dropout, place) : y, {}};
  }
};

/// `saved` is the output of a ReLU or the input of a SiLU. An element that dropout removed has an output of 0, just
/// like one that the ReLU removed, so no mask is needed.
template <bool kSilu>
struct BiasGradient : BiasStep {
  AnyFloats dbias;

  __device__ ColumnTerms terms(float bias, float dy, float saved, int64_t) const {
    if (layer.activation == Activation::kRelu) dy = saved > 0 ? dy * layer.dropout.scale : 0;
    if (kSilu) dy *= silu_derivative(saved + bias);
    return {dy, {dy, 0}};
  }

  __device__ void keep(int64_t image, int channel, const TwoSums& sums) const {
    store_one(dbias, image * channels + channel, sums.values[0]);
  }
};

}  // namespace

void bias_act_forward(const ColumnShape& shape, const ColumnMaps& maps, const BiasAct& layer, void* stream) {
  const BiasStep step{layer, shape.channels};
  if (layer.activation == Activation::kSilu) {
    pass_columns(shape, maps, AddBias</*kSilu=*/true, /*kDropout=*/false>{step}, stream);
  } else if (layer.dropout.key != nullptr) {
    pass_columns(shape, maps, AddBias</*kSilu=*/false, /*kDropout=*/true>{step}, stream);
  } else {
    pass_columns(shape, maps, AddBias</*kSilu=*/false, /*kDropout=*/false>{step}, stream);
  }
}

void bias_act_backward(const ColumnShape& shape, const ColumnMaps& maps, const BiasAct& layer, AnyFloats dbias,
                       void* stream) {
  const BiasStep step{layer, shape.channels};
  if (layer.activation == Activation::kSilu) {
    pass_columns(shape, maps, BiasGradient</*kSilu=*/true>{step, dbias}, stream);
  } else {
    pass_columns(shape, maps, BiasGradient</*kSilu=*/false>{step, dbias}, stream);
  }
}

}  // namespace lockstep::kernels
