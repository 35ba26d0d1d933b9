// Finds the runs of ATen calls that one of our kernels can stand in for, such as a batch norm, a sum and a ReLU.
#pragma once

#include "program/graph.h"

namespace lockstep::program {

/// Replaces each such run by one node. stand_ins.h has the functions that these nodes call.
void swap_in_kernels(Graph& graph);

}  // namespace lockstep::program
