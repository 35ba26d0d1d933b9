// Linked along with the .cu files, to tell the rest of the program that this build has the CUDA kernels.
#include "kernels/kernels.h"

namespace lockstep::kernels {

Home home() { return Home::kGpu; }

}  // namespace lockstep::kernels
