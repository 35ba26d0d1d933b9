// How the numbers that place an object are compared. They are a box's centre and size, or a sinusoid's depth, dip and
// azimuth.
#pragma once

#include <vector>

#include "core/tensor_map.h"

namespace lockstep::detection {

/// The numbers lie in 0..1, along the last axis of a tensor.
class Geometry {
 public:
  struct Parameter {
    double weight = 1;
    bool periodic = false;  ///< 0 and 1 are the same.
  };

  /// Boxes: centre x, centre y, width and height.
  Geometry() = default;

  Geometry(std::vector<Parameter> parameters, at::Device device);

  [[nodiscard]] const std::vector<Parameter>& parameters() const { return parameters_; }
  [[nodiscard]] int64_t size() const { return std::ssize(parameters_); }
  [[nodiscard]] bool is_box() const { return !weights_.defined(); }

  /// The weighted sum of the absolute or the squared differences.
  [[nodiscard]] Tensor distance(const Tensor& a, const Tensor& b, bool squared) const;

 private:
  std::vector<Parameter> parameters_ = std::vector<Parameter>(4);
  Tensor weights_, periodic_;
};

}  // namespace lockstep::detection
