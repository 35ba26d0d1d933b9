// A weights file, such as best.safetensors. It is a whole model: the tensors, and in its metadata the resolved config.
#pragma once

#include <memory>
#include <string>

#include "core/files.h"
#include "core/json.h"
#include "core/tensor_map.h"
#include "data/known_samples.h"
#include "formats/safetensors.h"

namespace lockstep {

/// What makes one run differ from another: its config, its data and its kind of device.
struct RunIdentity {
  Json config;  ///< Resolved.
  Json data;    ///< The fingerprint of each split.
  std::string device;
  bool legacy = false;  ///< Whether it began in storage format 1; see `DataRequest::legacy`.
  /// Empty if the run did not record them.
  std::shared_ptr<const KnownSamples> known = std::make_shared<KnownSamples>();

  /// The keys of `config` that say where things lie on this machine. Weights files leave them out. It is not stored,
  /// since only a running job writes weights.
  std::vector<std::string> path_keys;
};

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

/// Adds to the `config` of a weights file what was left out of it, from the `whole` config of its run.
void restore_private_keys(Json& config, const Json& whole);

}  // namespace lockstep
