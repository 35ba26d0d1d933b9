// The rendezvous, in which the ranks of a launched job find each other and get a key-value store in common.
#pragma once

#include <torch/csrc/distributed/c10d/Store.hpp>

#include "distributed/placement.h"

namespace lockstep {

struct Rendezvous {
  c10::intrusive_ptr<c10d::Store> store;  ///< It holds no keys from earlier attempts of the job.
  std::string address;                    ///< The other ranks can reach this one here.
};

/// Waits for all ranks, names those that do not come, and starts the watchdog. The ranks of one machine meet in a way
/// that no other machine and no other user can reach. If all ranks turn out to be here, `placement` is updated to say
/// so.
Rendezvous meet(Placement& placement);

}  // namespace lockstep
