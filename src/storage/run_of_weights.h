// What a weights file leaves to the run folder or the checkpoint that it lies in.
#pragma once

#include "core/run_files.h"
#include "storage/weights_file.h"

namespace lockstep {

/// Adds to `run`, which was read from `place`, the paths of its data, its own modules and the samples that it knows.
/// If `place` has been moved out of its run, it is left as it is.
void complete_from_run_folder(RunIdentity& run, const fs::path& place);

/// How that run was split.
EarlierSplit earlier_split(const RunIdentity& run, const fs::path& place, EarlierSplit::Use use);

/// The same for a new run with this resolved config that starts from its weights.
EarlierSplit inherited_split(const RunIdentity& run, const fs::path& place, const Json& config);

/// The contents of a run's samples.safetensors.
std::string encode_known_samples(const KnownSamples& known);

}  // namespace lockstep
