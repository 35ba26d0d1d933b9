// Checks that all ranks are about to do the same thing. A rank with another config or other data would otherwise train
// on, and spoil the result in silence.
#pragma once

#include "core/json.h"
#include "distributed/group.h"
#include "job/run_config.h"

namespace lockstep {

/// Refuses, on every rank, unless all have the same `facts`. Names the ranks that differ from most, and in what.
void require_agreement(Group& group, const Json& facts);

/// "KEY is A, not B" for each place where `odd` differs from `expected`.
std::vector<std::string> differences_between(const Json& odd, const Json& expected);

/// The versions of the program, and the part of a resolved config that may not differ from machine to machine.
Json shared_facts(const RunConfig& config);

}  // namespace lockstep
