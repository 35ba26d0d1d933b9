find_package(GTest REQUIRED)

# Built once and linked twice: to the real kernels, which need a GPU, and to their emulation on the CPU.
file(GLOB sources CONFIGURE_DEPENDS kernels/*_test.cpp)
add_library(kernel_tests OBJECT ${sources})
target_include_directories(kernel_tests PUBLIC .)
target_link_libraries(kernel_tests PUBLIC kernels GTest::gmock_main)
build_as_one_unit(kernel_tests)

foreach(task classification detection graph nuclei)
  file(GLOB sources CONFIGURE_DEPENDS ${task}/*.cpp)
  add_library(${task}_tests OBJECT ${sources})
  target_include_directories(${task}_tests PUBLIC .)
  target_link_libraries(${task}_tests PUBLIC tasks GTest::gmock)
  build_as_one_unit(${task}_tests)
endforeach()

file(GLOB sources CONFIGURE_DEPENDS core/*.cpp cpu/*.cpp distributed/*.cpp formats/*.cpp data/*.cpp train/*.cpp support/*.cpp)
add_executable(unit_tests ${sources})
target_link_libraries(unit_tests PUBLIC kernel_tests classification_tests detection_tests graph_tests nuclei_tests)
build_as_one_unit(unit_tests)

add_executable(emulated_kernel_tests kernels/emulated/emulated_kernels.cpp)
target_include_directories(emulated_kernel_tests BEFORE PRIVATE kernels/emulated)
target_compile_options(emulated_kernel_tests PRIVATE -Wno-unknown-pragmas -fno-strict-aliasing)
target_link_libraries(emulated_kernel_tests PUBLIC kernel_tests)
target_precompile_headers(emulated_kernel_tests REUSE_FROM precompiled)

add_executable(assign_file kernels/assign_file.cpp)
target_link_libraries(assign_file PUBLIC formats kernels)
build_as_one_unit(assign_file)

add_executable(first_batches data/tools/first_batches.cpp)
target_link_libraries(first_batches PUBLIC tasks)
build_as_one_unit(first_batches)

add_executable(ask_sweep sweep/ask_sweep.cpp)
target_link_libraries(ask_sweep PUBLIC sweep)
build_as_one_unit(ask_sweep)

# scripts/fuzz links this one, with Clang. Here it is only kept compiling.
add_library(fuzz_entry OBJECT fuzz/fuzz.cpp)
target_include_directories(fuzz_entry PUBLIC .)
target_link_libraries(fuzz_entry PUBLIC formats)
build_as_one_unit(fuzz_entry)

# A build with CUDA links none of the stand-ins, so this keeps them compiling.
add_library(stand_ins OBJECT ../src/device/no_cuda.cpp ../src/distributed/no_nccl.cpp ../src/kernels/no_kernels.cpp)
target_link_libraries(stand_ins PUBLIC core)
build_as_one_unit(stand_ins)
