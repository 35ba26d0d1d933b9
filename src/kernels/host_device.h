// Defines the mark for functions that are compiled both by nvcc, for a GPU, and by the host's compiler.
#pragma once

#ifdef __CUDACC__
#define LOCKSTEP_HOST_DEVICE __host__ __device__
#else
#define LOCKSTEP_HOST_DEVICE
#endif
