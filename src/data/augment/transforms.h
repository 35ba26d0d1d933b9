// The tensor operations behind warper.h. Images are [N, 3, H, W] in 0..1, and each sample has its own numbers.
#pragma once

#include <array>

#include "core/tensor_map.h"

namespace lockstep {

/// [N, H, W, 2]: where each pixel comes from, as (x, y) in -1..1. `matrices` is [N, 2, 3].
Tensor affine_sources(const Tensor& matrices, int64_t height, int64_t width);

/// Resamples `maps` at `sources`, bilinearly or by the nearest pixel. What lies outside is 0.
Tensor warp(const Tensor& maps, const Tensor& sources, bool nearest);

/// Blurs with `radius` taps each way and reflected edges. `sigmas` is [N].
Tensor gaussian_blur(const Tensor& maps, const Tensor& sigmas, int64_t radius);

/// [N, H, W, 2] to add to the sources, from `noise` [N, 2, H, W] in -1..1.
Tensor elastic_displacement(const Tensor& noise, double sigma, const std::array<double, 2>& alpha);

}  // namespace lockstep
