// A run's config.yaml holds the values that lockstep settled, such as the mean of the training images. Its section
// `settled` marks them, so that they are not taken for the user's choices when the file is used for another run.
#pragma once

#include <set>

#include "core/config/value.h"

namespace lockstep {

/// A resolved config, with a short checksum under `settled` of each value that the user had `left_open`.
Json with_settled_keys(Json resolved, const std::set<std::string>& left_open);

/// Sets the settled keys of `config` back to auto, unless they have been edited since. `changes` are the overrides that
/// are about to be laid over it.
void reopen_settled_keys(Value& config, const Value& changes);

}  // namespace lockstep
