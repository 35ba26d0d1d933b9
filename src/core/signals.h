// SIGINT, SIGTERM, SIGUSR1 and SIGHUP all ask lockstep to stop, as does a time limit.
#pragma once

#include <string>

namespace lockstep {

inline constexpr const char* kTimeLimit = "time limit";

/// For the time before there is anything to save: exit at once, with the status of a stopped run.
void exit_on_stop_signals();

/// From now on a signal only sets `stop_requested`. A second SIGINT still exits at once.
void catch_stop_signals();

/// Treats the end of standard input as SIGTERM, so that this process does not outlive the one that holds it open.
void stop_at_end_of_input();

/// Asks for a stop once this process has run for so long, unless an earlier one is set.
void stop_after(double seconds);

bool stop_requested();

/// The first such signal, or 0.
int stop_signal();

/// The signal's name or `kTimeLimit`; empty if no stop is requested.
std::string stop_cause();

}  // namespace lockstep
