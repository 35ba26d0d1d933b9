#pragma once

#include <string>

#include "core/files.h"
#include "core/json.h"
#include "core/tensor_map.h"

namespace lockstep {

/// What a run is.
struct RunIdentity {
  Json config;  ///< Resolved.
  Json data;    ///< The fingerprint of each split.
  std::string device;
};

/// A whole model in one safetensors file: tensors under the reference names, and the rest in the metadata.
struct WeightsFile {
  TensorMap tensors;
  std::string kind;  ///< "raw", "ema", "average" or "ema-average".
  int64_t step = 0;
  RunIdentity run;

  static WeightsFile read(const fs::path& path);
  [[nodiscard]] std::string encode() const;
};

}  // namespace lockstep
