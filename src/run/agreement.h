#pragma once

#include "core/json.h"
#include "distributed/group.h"

namespace lockstep {

/// Refuses, on every rank, unless all have the same `facts`. Names the ranks that differ from most, and in what.
void require_agreement(Group& group, const Json& facts);

/// "KEY is A, not B" for each place where `odd` differs from `usual`.
std::vector<std::string> differences_between(const Json& odd, const Json& usual);

/// The versions of the program, and the part of a resolved config that may not differ from machine to machine.
Json shared_facts(Json config);

}  // namespace lockstep
