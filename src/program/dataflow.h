// What follows from which nodes of a graph read and change which tensors.
#pragma once

#include <set>

#include "program/graph.h"

namespace lockstep::program {

/// For each slot, the slot that first held the memory which it may share.
std::vector<Slot> owners_of_memory(const Graph& graph);

/// The part of `graph` that computes these outputs. A name that is empty or ends in a slash stands for all that start
/// with it.
Graph pruned(const Graph& graph, const std::vector<std::string>& outputs);

/// The slots that a node or an output reads.
std::set<Slot> slots_in_use(const Graph& graph);

/// Whether the results could change with the order of the elements in memory, such as channels-last. They do if the
/// graph reads strides, or changes a tensor in place through a reshape, which is a view in one layout and a copy in
/// another.
bool depends_on_layout(const Graph& graph);

}  // namespace lockstep::program
