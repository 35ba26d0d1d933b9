// Arrays that are read where they lie on the disk, so that they need not fit in memory and ranks share one copy.
#pragma once

#include <map>

#include "formats/arrays.h"

namespace lockstep {

/// The arrays of a .safetensors file by their names, or that of a .npy file under the empty name. The tensors are read
/// only, and keep the file open. Errors give the cause; the caller adds the file's name.
std::map<std::string, Array> map_arrays(const File& file);

}  // namespace lockstep
