// The stand-in for the .cu files in a build without nvcc. The twins run in the kernels' place, so these entry points
// only throw.
#include "core/error.h"
#include "kernels/kernels.h"

namespace lockstep::kernels {
namespace {

[[noreturn]] void missing() { throw Error("this lockstep was built without nvcc, so it has no fused kernels"); }

}  // namespace

Home home() { return Home::kNowhere; }
void crop(CropInput, const int64_t*, int64_t, Canvas, CropOutput, void*) { missing(); }
void retouch(const RetouchBatch&, void*) { missing(); }
void recolour(const Recolour&, void*) { missing(); }
void norm_act_forward(const ColumnShape&, const NormForward&, void*) { missing(); }
void norm_act_backward(const ColumnShape&, const NormBackward&, void*) { missing(); }
void bias_act_forward(const ColumnShape&, const ColumnMaps&, const BiasAct&, void*) { missing(); }
void bias_act_backward(const ColumnShape&, const ColumnMaps&, const BiasAct&, AnyFloats, void*) { missing(); }
void gelu_grn_forward(const ColumnShape&, const ColumnMaps&, const Grn&, void*) { missing(); }
void gelu_grn_backward(const ColumnShape&, const ColumnMaps&, const Grn&, const ColumnGradients&, void*) { missing(); }
void group_norm_forward(const ColumnShape&, const ColumnMaps&, const GroupNorm&, void*) { missing(); }
void group_norm_backward(const ColumnShape&, const ColumnMaps&, const GroupNorm&, const ColumnGradients&, void*) {
  missing();
}
void layer_norm_forward(const LayerNormRows&, const LayerNormForward&, void*) { missing(); }
void layer_norm_backward(const LayerNormRows&, const LayerNormBackward&, void*) { missing(); }
void blend(int64_t, const ColumnMaps&, const float*, float*, void*) { missing(); }
void depthwise_forward(const Depthwise&, const DepthwisePass&, void*) { missing(); }
void depthwise_input_gradient(const Depthwise&, const DepthwisePass&, void*) { missing(); }
int depthwise_parts(const Depthwise&) { missing(); }
void depthwise_weight_gradient(const Depthwise&, const DepthwiseSums&, void*) { missing(); }
void max_pool_forward(const HalvingPool&, const void*, void*, void*) { missing(); }
void max_pool_backward(const HalvingPool&, const void*, void*, void*) { missing(); }
void sum_places(const PlaceSums&, void*) { missing(); }
void complex_layers(const ComplexLayer&, const ComplexLayer&, bool, void*) { missing(); }
void mask_spectrum(const SpectrumMask&, void*) { missing(); }
void upsample_weights(const UpsampledWeights&, bool, void*) { missing(); }
void pixel_losses(const PixelLosses&, void*) { missing(); }
void box_overlaps(const float*, const float*, int64_t, float*, float*, void*) { missing(); }
void assign(const Assignments&, void*) { missing(); }
void sum_rows(const SparseSum<float>&, void*) { missing(); }
void sum_rows(const MessageSum<float>&, void*) { missing(); }
void sum_rows(const MessageGradients<float>&, void*) { missing(); }
void judge_step(const StepVerdict&, void*) { missing(); }
void update(const UpdateRule&, const FlatUpdate&, void*) { missing(); }

}  // namespace lockstep::kernels
