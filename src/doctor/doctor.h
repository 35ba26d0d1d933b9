// `lockstep doctor` finds out what this machine has, and whether lockstep works on it.
#pragma once

#include "commands/commands.h"

namespace lockstep {

/// Each rank examines its own device, and all get the whole report. Its list of "problems" is empty if all is well.
/// The report names no machine, user or path, so it can go into a bug report as it is.
///
/// A test all-reduce may take `patience` seconds. If "all_reduce" in the report has an "error", the process must exit
/// without cleaning up.
Json examine_machine(const Context& context, double patience);

}  // namespace lockstep
