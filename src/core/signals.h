#pragma once

namespace lockstep {

/// From now on SIGINT, SIGTERM and SIGUSR1 end the process with kStopped.
void exit_on_stop_signals();

/// From now on they only ask for a clean stop, since there is work to lose. A second SIGINT still ends the process.
void catch_stop_signals();

bool stop_requested();

}  // namespace lockstep
