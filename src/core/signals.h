// Requests to stop. SIGINT, SIGTERM, SIGUSR1 and SIGHUP all ask lockstep to save and stop, as does a time limit.
#pragma once

#include <string>

namespace lockstep {

inline constexpr const char* kTimeLimit = "time limit";

/// Makes a stop signal exit at once, with the code of a stopped run. Use it while there is nothing to save yet.
void exit_on_stop_signals();

/// Makes a stop signal only set `stop_requested`. A second SIGINT still exits at once.
void catch_stop_signals();

/// Treats the end of standard input as SIGTERM, so that this process does not outlive the one that holds it open.
void stop_at_end_of_input();

/// Requests a stop once this process has run for `seconds`, unless an earlier limit is set.
void stop_after(double seconds);

/// Forgets that limit.
void lift_time_limit();

bool stop_requested();

/// The first stop signal that arrived, or 0.
int stop_signal();

/// The signal's name or `kTimeLimit`; empty if no stop is requested.
std::string stop_cause();

}  // namespace lockstep
