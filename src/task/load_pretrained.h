// Copies pretrained weights into a model, and says what became of each tensor.
#pragma once

#include "task/pretrained.h"

namespace lockstep {

/// What became of each tensor.
struct LoadReport {
  std::string source;
  std::vector<std::string> loaded, reset, left_over;
  std::vector<std::string> classes_by_name;
  std::string adapted_stem;  ///< The first convolution, if it was made for another number of channels.

  [[nodiscard]] Json to_json() const;
  void say() const;
};

/// Copies into `model` all that fits, and refuses the weights of another network.
LoadReport load_pretrained(const Pretrained& source, const Translation& translation, const TensorMap& model,
                           const std::string& backbone_prefix);

}  // namespace lockstep
