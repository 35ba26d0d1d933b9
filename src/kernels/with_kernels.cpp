#include "kernels/kernels.h"

namespace lockstep::kernels {

bool built() { return true; }

}  // namespace lockstep::kernels
