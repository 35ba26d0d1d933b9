// All parts as one unit, so that LibTorch's headers are read once, and this folder's .clang-tidy applies.
#include "hollow_gpu/collectives.cpp"
#include "hollow_gpu/device.cpp"
#include "hollow_gpu/launches.cpp"
#include "hollow_gpu/libraries.cpp"
#include "hollow_gpu/memory.cpp"
#include "hollow_gpu/on_host.cpp"
#include "hollow_gpu/operators.cpp"
#include "hollow_gpu/streams.cpp"
