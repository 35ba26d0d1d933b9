// How the ranks of a launched job find each other.
#pragma once

#include <torch/csrc/distributed/c10d/Store.hpp>

#include "distributed/placement.h"

namespace lockstep {

struct Rendezvous {
  c10::intrusive_ptr<c10d::Store> store;  ///< With no key of an earlier attempt.
  std::string address;                    ///< At which the others reach this rank.
};

/// Waits for all ranks, names those that do not come, and starts the watchdog. The ranks of one machine meet in a way
/// that no other machine and no other user can reach. `placement` learns if that is where they all are.
Rendezvous meet(Placement& placement);

}  // namespace lockstep
