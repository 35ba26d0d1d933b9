// A checkpoint is a folder of safetensors files with a manifest of their checksums. It is whole or it is not there.
#pragma once

#include <optional>
#include <vector>

#include "storage/progress.h"
#include "storage/weights_file.h"

namespace lockstep {

inline constexpr const char* kManifestName = "manifest.json";

struct Checkpoint {
  RunIdentity run;
  Progress progress;
  TensorMap model;
  TensorMap average, best;  ///< Either may be empty.
  TensorMap state;          ///< The optimizer's, the loss scale and the task's.
  std::string owner;        ///< The `RunRecord::id` of the run that wrote it.

  /// Verifies every checksum; damage is an InputError.
  static Checkpoint read(const fs::path& folder);

  /// Writes, syncs and renames.
  void write(const fs::path& run_folder) const;

  /// `best` as a file; or, if nothing has been scored, `model`.
  [[nodiscard]] WeightsFile best_file() const;
  [[nodiscard]] WeightsFile model_file() const { return {model, "raw", progress.step, run}; }
};

fs::path checkpoint_path(const fs::path& run_folder, int64_t step);

/// The steps of a run's checkpoints, newest first.
std::vector<int64_t> checkpoint_steps(const fs::path& run_folder);

/// The newest checkpoint of a run that verifies and is that run's own, with a warning for each other one. An InputError
/// if there are only others.
std::optional<Checkpoint> read_newest_checkpoint(const fs::path& run_folder);

}  // namespace lockstep
