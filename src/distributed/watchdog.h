// Ends this rank soon after another has died, frozen or failed, and names that one. A collective would wait for half an
// hour, and could not say for whom. Rank 0 and each other rank exchange a line four times a second, on a thread of its
// own, so a long step or a slow disk is not silence.
#pragma once

#include <functional>
#include <vector>

#include "distributed/ending.h"
#include "distributed/placement.h"
#include "distributed/socket.h"

namespace lockstep::watchdog {

inline constexpr double kUsualTimeout = 60;

/// Without this, nothing is watched. `report` is called once, with how this process ends.
void arm(std::function<void(const Ending&)> report);

/// The seconds that a rank may be silent.
void set_timeout(double seconds);
[[nodiscard]] double timeout();

struct Link {
  int64_t rank;
  Socket socket;
};

/// Rank 0 has a link to every other rank, and they have one to it.
void watch(const Placement& placement, std::vector<Link> links);

/// For the message, should this rank fall silent.
void note_step(int64_t step);

/// Reports `ending`, and tells the other ranks. If it is only a consequence, first gives the cause time to arrive.
void leave(const Ending& ending);

}  // namespace lockstep::watchdog
