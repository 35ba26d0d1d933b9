// What an exported graph does in Python and not in ATen: arithmetic on sizes, and taking an item of a tuple.
#pragma once

#include "program/graph.h"

namespace lockstep::program {

/// Returns the function with this name and number of arguments, such as "floordiv" and 2. Refuses an unknown one.
Function python_function(const std::string& name, size_t arguments);

}  // namespace lockstep::program
