// The CUDA kernels of `bias_act`, written as steps for column_pass.cuh.
#include "kernels/column_pass.cuh"

namespace lockstep::kernels {
namespace {

struct BiasStep {
  BiasAct layer;
  int channels;

  __device__ float column(int64_t image, int channel) const { return load_one(layer.bias, image * channels + channel); }
};

struct AddBias : BiasStep {
  __device__ ColumnTerms terms(float bias, float x, float other, int64_t place) const {
    return {activated(x + other + bias, layer.activation) * dropout_factor(layer.dropout, place), {}};
  }
};

/// `saved` is the output of a ReLU or the input of a SiLU. An element that dropout removed has an output of 0, just
/// like one that the ReLU removed, so no mask is needed.
struct BiasGradient : BiasStep {
  AnyFloats dbias;

  __device__ ColumnTerms terms(float bias, float dy, float saved, int64_t) const {
    if (layer.activation == Activation::kRelu) dy = saved > 0 ? dy * layer.dropout.scale : 0;
    if (layer.activation == Activation::kSilu) dy *= silu_derivative(saved + bias);
    return {dy, {dy, 0}};
  }

  __device__ void keep(int64_t image, int channel, const TwoSums& sums) const {
    store_one(dbias, image * channels + channel, sums.values[0]);
  }
};

}  // namespace

void bias_act_forward(const ColumnShape& shape, const ColumnMaps& maps, const BiasAct& layer, void* stream) {
  pass_columns(shape, maps, AddBias{{layer, shape.channels}}, stream);
}

void bias_act_backward(const ColumnShape& shape, const ColumnMaps& maps, const BiasAct& layer, AnyFloats dbias,
                       void* stream) {
  pass_columns(shape, maps, BiasGradient{{layer, shape.channels}, dbias}, stream);
}

}  // namespace lockstep::kernels
