// The watchdog ends this rank soon after another has died, frozen or failed, and names that rank. A collective would
// wait for half an hour, and could not say for whom. Rank 0 and each other rank exchange a heartbeat four times per
// second. That runs on a thread of its own, so a long step or a slow disk does not count as silence.
#pragma once

#include <functional>
#include <vector>

#include "distributed/ending.h"
#include "distributed/placement.h"
#include "distributed/socket.h"

namespace lockstep::watchdog {

inline constexpr double kDefaultTimeout = 60;

/// Enables the watchdog, which otherwise watches nothing. `report` is called once, with how this process ends.
void arm(std::function<void(const Ending&)> report);

/// Sets how many seconds a rank may be silent.
void set_timeout(double seconds);
[[nodiscard]] double timeout();

/// A connection to another rank.
struct Link {
  int64_t rank;
  Socket socket;
};

/// Starts the watchdog's thread. Rank 0 has a link to every other rank, and each of those has one link to rank 0.
void watch(const Placement& placement, std::vector<Link> links);

/// Records this rank's latest step, which the others name in their error if it falls silent.
void note_step(int64_t step);

/// Reports `ending`, and tells the other ranks. If it is only a consequence, this first waits for news of the root
/// cause.
void leave(const Ending& ending);

}  // namespace lockstep::watchdog
