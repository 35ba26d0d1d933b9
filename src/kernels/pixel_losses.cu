// The CUDA kernel of `pixel_classification`. One thread takes one pixel, and computes its loss or the gradient of its
// logits.
#include "kernels/packs.cuh"

namespace lockstep::kernels {
namespace {

/// One class's term of the loss, and the derivative of that term with respect to log p.
struct ClassTerm {
  float loss, derivative;
};

__device__ ClassTerm class_term(const PixelLosses& in, int channel, int64_t label, float log_p) {
  constexpr float kMinMiss = 1e-12F;
  const float factor = (channel == label ? -in.on : -in.off) * (in.weights != nullptr ? in.weights[channel] : 1);
  if (in.gamma == 0) return {factor * log_p, factor};

  // The focal loss scales the term by miss ^ gamma, where miss is 1 - p.
  const float miss = -expm1f(log_p);
  const float focused = factor * powf(fmaxf(miss, kMinMiss), in.gamma);
  return {focused * log_p, miss < kMinMiss ? focused : focused * (1 - in.gamma * (1 - miss) * log_p / miss)};
}

__global__ void classify_pixel(PixelLosses in) {
  const int64_t pixel = thread_number();
  if (pixel >= in.images * in.pixels) return;

  const float* logits = in.logits + pixel * in.stride;

  // Find the softmax's denominator.
  float max_logit = logits[0];
  float total = 0;
  for (int c = 1; c < in.channels; ++c) max_logit = fmaxf(max_logit, logits[c]);
  for (int c = 0; c < in.channels; ++c) total += expf(logits[c] - max_logit);
  const float log_total = logf(total);

  // Sum the classes' terms. The backward pass leaves their derivatives in the output for the last loop.
  ClassTerm sum{};
  for (int c = 0; c < in.channels; ++c) {
    const ClassTerm term = class_term(in, c, in.labels[pixel], logits[c] - max_logit - log_total);
    sum = {sum.loss + term.loss, sum.derivative + term.derivative};
    if (in.dsums != nullptr) in.out[pixel * in.channels + c] = term.derivative;
  }

  if (in.dsums == nullptr) {
    in.out[pixel] = sum.loss;
    return;
  }

  // Go back through the log-softmax.
  for (int c = 0; c < in.channels; ++c) {
    float& gradient = in.out[pixel * in.channels + c];
    gradient = (gradient - expf(logits[c] - max_logit) / total * sum.derivative) * in.dsums[pixel / in.pixels];
  }
}

}  // namespace

void pixel_losses(const PixelLosses& losses, void* stream) {
  launch<classify_pixel>(blocks_for(losses.images * losses.pixels), kThreads, stream, losses);
}

}  // namespace lockstep::kernels
