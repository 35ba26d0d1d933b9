find_package(GTest REQUIRED)

# Built once and linked twice: to the real kernels, which need a GPU, and to their emulation on the CPU.
file(GLOB sources CONFIGURE_DEPENDS kernels/*_test.cpp support/scratch.cpp support/toy_task.cpp)
add_library(kernel_tests OBJECT ${sources})
target_include_directories(kernel_tests PUBLIC .)
target_link_libraries(kernel_tests PUBLIC tasks commands GTest::gmock_main)
build_as_one_unit(kernel_tests)

foreach(task classification detection graph nuclei)
  file(GLOB sources CONFIGURE_DEPENDS ${task}/*.cpp)
  add_library(${task}_tests OBJECT ${sources})
  target_include_directories(${task}_tests PUBLIC .)
  target_link_libraries(${task}_tests PUBLIC tasks commands GTest::gmock)
  build_as_one_unit(${task}_tests)
endforeach()

file(GLOB sources CONFIGURE_DEPENDS core/*.cpp cpu/*.cpp distributed/*.cpp formats/*.cpp data/*.cpp train/*.cpp support/devices.cpp)
add_executable(unit_tests ${sources})
target_link_libraries(unit_tests PUBLIC kernel_tests classification_tests detection_tests graph_tests nuclei_tests)
build_as_one_unit(unit_tests)
if(LOCKSTEP_INSTALL_TESTS)
  install_beside_torch(unit_tests)
endif()

add_library(emulated_kernels OBJECT kernels/emulated/emulated_kernels.cpp kernels/emulated/threads.cpp)
target_include_directories(emulated_kernels BEFORE PRIVATE kernels/emulated . ../src)
target_compile_options(emulated_kernels PRIVATE -Wno-unknown-pragmas -fno-strict-aliasing -fvisibility=hidden)
target_link_libraries(emulated_kernels PUBLIC torch::headers)
set_target_properties(emulated_kernels PROPERTIES POSITION_INDEPENDENT_CODE ON)

file(GLOB sources CONFIGURE_DEPENDS kernels/on_host/*.cpp)
add_executable(emulated_kernel_tests ${sources})
target_link_libraries(emulated_kernel_tests PUBLIC emulated_kernels kernel_tests)
build_as_one_unit(emulated_kernel_tests)

if(LOCKSTEP_CUDA)
  add_library(hollow_gpu SHARED hollow_gpu/hollow_gpu.cpp)
  target_include_directories(hollow_gpu PRIVATE .)
  target_include_directories(hollow_gpu SYSTEM PRIVATE ${site_packages}/nvidia/cudnn/include)
  target_link_libraries(hollow_gpu PRIVATE emulated_kernels torch::cpu torch::cuda)
  # It answers for the driver too, which LibTorch opens by this name.
  target_link_options(hollow_gpu PRIVATE LINKER:-soname,libcuda.so.1)
  set_target_properties(hollow_gpu PROPERTIES NO_SONAME ON)
endif()

add_executable(assign_file kernels/assign_file.cpp)
target_link_libraries(assign_file PUBLIC formats kernels)
build_as_one_unit(assign_file)

add_executable(first_batches data/tools/first_batches.cpp)
target_link_libraries(first_batches PUBLIC tasks commands)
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
