#include "core/error.h"
#include "kernels/kernels.h"

namespace lockstep::kernels {
namespace {

[[noreturn]] void missing() { throw Error("this lockstep was built without nvcc, so it has no fused kernels"); }

}  // namespace

bool built() { return false; }
void crop(const uint8_t*, const int64_t*, int64_t, Canvas, CropOutput, void*) { missing(); }
void retouch(const RetouchBatch&, void*) { missing(); }
void pass_columns(ColumnStep, Element, const ColumnPass<float>&, void*) { missing(); }
void layer_norm_forward(const LayerNormRows&, const float*, float, AnyFloats, void*) { missing(); }
void layer_norm_backward(const LayerNormRows&, const LayerNormGradients&, void*) { missing(); }
void pixel_losses(const PixelLosses&, void*) { missing(); }
void box_overlaps(const float*, const float*, int64_t, float*, float*, void*) { missing(); }
void update(const UpdateRule&, const FlatUpdate&, void*) { missing(); }
void assign(const Assignments&, void*) { missing(); }
int64_t NormShape::workspace_floats() const { missing(); }  // NOLINT(readability-convert-member-*)
void norm_act_forward(const NormShape&, const NormForward&, void*) { missing(); }
void norm_act_backward(const NormShape&, const NormBackward&, void*) { missing(); }
void sum_rows(const SparseSum<float>&, void*) { missing(); }
void sum_rows(const MessageSum<float>&, void*) { missing(); }
void sum_rows(const MessageGradients<float>&, void*) { missing(); }

}  // namespace lockstep::kernels
