#include "kernels/kernels.h"

namespace lockstep::kernels {

Home home() { return Home::kGpu; }

}  // namespace lockstep::kernels
