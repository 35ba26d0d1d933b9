// What earlier releases stored, in today's terms. This is the one part of the engine that names the keys of particular
// tasks, since it describes files that no longer change.
#pragma once

#include "core/config/value.h"
#include "core/json.h"

namespace lockstep {

/// A resolved config that was stored in `format`, with what it meant then spelt out in today's keys.
Json migrated_config(Json config, int64_t format);

/// Removes from the section `data` of a model that began in format 1 what would be wrong for other data.
void reopen_for_other_data_in_format_1(Json& data);

/// The config.yaml and best.yaml of format 1 have every key, and do not mark those that lockstep settled. If `config`
/// is such a file, returns the keys that were most likely settled and that `changes` make stale.
std::vector<std::string> stale_keys_in_format_1(const Value& config, const Value& changes);

}  // namespace lockstep
