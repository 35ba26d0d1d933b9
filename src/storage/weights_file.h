#pragma once

#include <memory>
#include <string>

#include "core/files.h"
#include "core/json.h"
#include "core/tensor_map.h"
#include "data/known_samples.h"
#include "formats/safetensors.h"

namespace lockstep {

/// What a run is.
struct RunIdentity {
  Json config;  ///< Resolved.
  Json data;    ///< The fingerprint of each split.
  std::string device;
  bool legacy = false;  ///< Whether it began in storage format 1; see `DataRequest::legacy`.
  /// Empty if the run did not record them.
  std::shared_ptr<const KnownSamples> known = std::make_shared<KnownSamples>();
};

/// A whole model in one safetensors file: tensors under the reference names, and the rest in the metadata.
struct WeightsFile {
  TensorMap tensors;
  std::string kind;  ///< "raw", "ema", "average" or "ema-average".
  int64_t step = 0;
  RunIdentity run;

  static WeightsFile read(const fs::path& path);
  static WeightsFile from(Safetensors contents, const fs::path& path);
  /// People share these files, so they hold neither the paths of the data nor the addresses of the trackers.
  [[nodiscard]] std::string encode() const;
};

/// The samples that a model knows, as its weights file and the description of its export hold them.
std::map<std::string, std::string> known_samples_as_text(const KnownSamples& known);
KnownSamples known_samples_in(const std::map<std::string, std::string>& entries);

/// The keys of a config that a weights file leaves out.
std::vector<Json::json_pointer> private_keys(const Json& config);

}  // namespace lockstep
