// The .cu files, compiled as plain C++ against the emulation. They take the place of the real ones when linking.
#include "kernels/assignment.cu"
#include "kernels/bias_act.cu"
#include "kernels/blend.cu"
#include "kernels/box_overlap.cu"
#include "kernels/centroids.cu"
#include "kernels/crop.cu"
#include "kernels/depthwise.cu"
#include "kernels/gelu_grn.cu"
#include "kernels/group_norm.cu"
#include "kernels/layer_norm.cu"
#include "kernels/max_pool.cu"
#include "kernels/norm_act.cu"
#include "kernels/pixel_losses.cu"
#include "kernels/recolour.cu"
#include "kernels/retouch.cu"
#include "kernels/row_sums.cu"
#include "kernels/spectrum_mask.cu"
#include "kernels/update.cu"
#include "kernels/upsampled_conv.cu"
#include "kernels/verdict.cu"

namespace lockstep::kernels {

Home home() { return Home::kHost; }

}  // namespace lockstep::kernels
