#include "kernels/packs.cuh"

namespace lockstep::kernels {
namespace {

/// One channel's part of the loss, and its slope by log p.
struct ClassTerm {
  float loss, slope;
};

__device__ ClassTerm class_term(const PixelLosses& in, int channel, int64_t label, float log_p) {
  constexpr float kLeastMiss = 1e-12F;
  const float factor = (channel == label ? -in.on : -in.off) * (in.weights != nullptr ? in.weights[channel] : 1);
  if (in.gamma == 0) return {factor * log_p, factor};
  const float miss = -expm1f(log_p), focused = factor * powf(fmaxf(miss, kLeastMiss), in.gamma);
  return {focused * log_p, miss < kLeastMiss ? focused : focused * (1 - in.gamma * (1 - miss) * log_p / miss)};
}

__global__ void classify_pixel(PixelLosses in) {
  const int64_t pixel = thread_number();
  if (pixel >= in.images * in.pixels) return;
  const float* logits = in.logits + pixel * in.stride;
  float greatest = logits[0], total = 0;
  for (int c = 1; c < in.channels; ++c) greatest = fmaxf(greatest, logits[c]);
  for (int c = 0; c < in.channels; ++c) total += expf(logits[c] - greatest);
  const float log_total = logf(total);
  ClassTerm sum{};
  for (int c = 0; c < in.channels; ++c) {
    const ClassTerm term = class_term(in, c, in.labels[pixel], logits[c] - greatest - log_total);
    sum = {sum.loss + term.loss, sum.slope + term.slope};
    if (in.dsums != nullptr) in.out[pixel * in.channels + c] = term.slope;
  }
  if (in.dsums == nullptr) {
    in.out[pixel] = sum.loss;
    return;
  }
  for (int c = 0; c < in.channels; ++c) {
    float& gradient = in.out[pixel * in.channels + c];
    gradient = (gradient - expf(logits[c] - greatest) / total * sum.slope) * in.dsums[pixel / in.pixels];
  }
}

}  // namespace

void pixel_losses(const PixelLosses& losses, void* stream) {
  launch<classify_pixel>(blocks_for(losses.images * losses.pixels), kThreads, stream, losses);
}

}  // namespace lockstep::kernels
