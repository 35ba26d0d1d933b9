find_package(GTest REQUIRED)
include(GoogleTest)

# add_test_code(NAME OBJECT|EXECUTABLE FROM path... [EXCEPT pattern...] [USES target...]): one unit of test code.
function(add_test_code name kind)
  cmake_parse_arguments(PARSE_ARGV 2 unit "" "" "FROM;EXCEPT;USES")
  find_sources(sources FROM ${unit_FROM} EXCEPT ${unit_EXCEPT})
  if(kind STREQUAL EXECUTABLE)
    add_executable(${name} ${sources})
  else()
    add_library(${name} OBJECT ${sources})
  endif()
  target_include_directories(${name} PRIVATE .)
  target_link_libraries(${name} PUBLIC tasks ${unit_USES})
  build_as_one_unit(${name})
  optimise_lightly(-Og ${name})
endfunction()

# The kernels' tests are built once and linked twice: to the real kernels, which need a GPU, and to their emulation.
add_test_code(kernel_tests OBJECT FROM kernels/*_test.cpp support EXCEPT "on_host/.*" support/devices USES GTest::gmock_main)

# This takes the *_test.cpp files of all other folders, so a new folder needs no change here.
add_test_code(unit_tests EXECUTABLE FROM *_test.cpp support/devices.cpp EXCEPT "kernels/[^/]*" "on_host/.*"
  USES kernel_tests)
if(LOCKSTEP_INSTALL_TESTS)
  install_beside_torch(unit_tests)
endif()

add_library(emulated_kernels OBJECT kernels/emulated/emulated_kernels.cpp kernels/emulated/threads.cpp)
target_include_directories(emulated_kernels BEFORE PRIVATE kernels/emulated . ../src)
target_compile_options(emulated_kernels PRIVATE -Wno-unknown-pragmas -fno-strict-aliasing -fvisibility=hidden)
target_link_libraries(emulated_kernels PUBLIC torch::headers)
set_target_properties(emulated_kernels PROPERTIES POSITION_INDEPENDENT_CODE ON UNITY_BUILD OFF)

add_test_code(emulated_kernel_tests EXECUTABLE FROM kernels/on_host USES emulated_kernels kernel_tests)

foreach(suite unit_tests emulated_kernel_tests)
  gtest_discover_tests(${suite} TEST_PREFIX ${suite}. DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 120 NO_PRETTY_VALUES
                       WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} PROPERTIES LABELS ${suite})
endforeach()

if(LOCKSTEP_CUDA)
  add_library(hollow_gpu SHARED hollow_gpu/hollow_gpu.cpp)
  target_include_directories(hollow_gpu PRIVATE .)
  find_in_cuda(cudnn_headers cudnn.h include)
  target_include_directories(hollow_gpu SYSTEM PRIVATE ${cudnn_headers})
  target_compile_definitions(hollow_gpu PRIVATE FMT_HEADER_ONLY)
  target_link_libraries(hollow_gpu PRIVATE emulated_kernels torch::cpu torch::cuda)
  optimise_lightly(-O1 hollow_gpu)
  # It answers for the driver too, which LibTorch opens by this name.
  target_link_options(hollow_gpu PRIVATE LINKER:-soname,libcuda.so.1)
  set_target_properties(hollow_gpu PROPERTIES NO_SONAME ON UNITY_BUILD OFF)
endif()

# Small programs that the Python tests run.
add_test_code(assign_file EXECUTABLE FROM kernels/assign_file.cpp)
add_test_code(first_batches EXECUTABLE FROM data/tools/first_batches.cpp)
add_test_code(ask_sweep EXECUTABLE FROM sweep/ask_sweep.cpp)

# The Python tests preload this into the programs that they run.
add_library(fork_server MODULE fork_server/fork_server.cpp)
set_target_properties(fork_server PROPERTIES UNITY_BUILD OFF)
