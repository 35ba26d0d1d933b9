// The doctor's trial of a real training step.
#pragma once

#include "commands/commands.h"

namespace lockstep {

/// Trains a small ResNet on noise for a few steps, on this rank alone. Returns the "milliseconds" of a step, its
/// "precision", whether it was "replayed", and why a graph has failed its check, as "graph_failure", which is empty if
/// none has.
Json time_small_step(const TaskKinds& tasks, const Device& device);

}  // namespace lockstep
