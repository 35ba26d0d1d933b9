// A run's config.yaml holds the values that lockstep settled, such as the mean of the training images. Its section
// `settled` marks them, so that they are not taken for the user's choices when the file is used for another run.
#pragma once

#include "job/run_config.h"

namespace lockstep {

/// The resolved config, with a short checksum of each settled value under `settled`.
Json with_settled_keys(const RunConfig& config);

/// Sets the settled keys of `config` back to auto, unless they have been edited since. `changes` are the overrides that
/// are about to be laid over it.
void reopen_settled_keys(Value& config, const Value& changes);

}  // namespace lockstep
