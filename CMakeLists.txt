cmake_minimum_required(VERSION 3.25)
file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(lockstep VERSION ${version} LANGUAGES CXX)

option(LOCKSTEP_TESTS "Build the C++ tests" OFF)
option(LOCKSTEP_INSTALL_TESTS "Install them beside the program, for scripts/gpu-check" OFF)
option(CMAKE_UNITY_BUILD "Compile many sources as one" ON)
set(LOCKSTEP_FOCUS "" CACHE STRING "A source file or folder, such as src/tasks/graph, to compile apart from its unit")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
# Without contraction, our own arithmetic gives the same bits whichever instructions the compiler may use.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off -fopenmp)
# GCC need not collect its garbage below 2 GB. Each collection walks the whole precompiled header.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:--param=ggc-min-heapsize=2000000>)

include(cmake/Dependencies.cmake)
include(cmake/Torch.cmake)
include(cmake/Cuda.cmake)
include(cmake/Units.cmake)

add_subdirectory(src)
if(LOCKSTEP_TESTS)
  enable_testing()
  add_subdirectory(tests)
  include(cmake/Lint.cmake)
endif()
