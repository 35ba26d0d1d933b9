// `lockstep doctor`: what this machine has, and whether lockstep works on it.
#pragma once

#include "commands/commands.h"

namespace lockstep {

/// Each rank examines its own device, and all get the whole report. Its list of "problems" is empty if all is well.
/// It names no machine, user or path, so it can go into a bug report as it is.
/// The sum over the ranks may take `patience` seconds. If its report has an "error", the process must not clean up.
Json examine_machine(const Context& context, double patience);

}  // namespace lockstep
