// Regression targets are standardised for training, so that the learning rate does not depend on their units.
#pragma once

#include "core/config/section.h"
#include "core/tensor_map.h"

namespace lockstep {

/// Two keys of the section `data`. The tensors here are doubles [samples, targets], with NaN for a missing value.
struct TargetScaling : Section {
  using Section::Section;

  /// Measures what is still open, on the values of the training split.
  void settle(const Tensor& values);

  [[nodiscard]] Tensor standardise(const Tensor& values) const {
    return (values - at::tensor(*mean)) / at::tensor(*std);
  }

  /// Undoes that, on the device of `outputs`.
  [[nodiscard]] Tensor in_own_units(const Tensor& outputs) const {
    return outputs * at::tensor(*std).to(outputs) + at::tensor(*mean).to(outputs);
  }

  Auto<std::vector<double>> mean = automatic<std::vector<double>>(
      "target_mean", {}, "Subtracted from each regression target for training; measured on the training split.");
  Auto<std::vector<double>> std =
      automatic<std::vector<double>>("target_std", above(0), "What each is then divided by; measured likewise.");
};

}  // namespace lockstep
