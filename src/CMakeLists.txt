# One library a layer. Dependencies point up this file only.
add_layer(core USES PkgConfig::core_libraries nlohmann_json::nlohmann_json Threads::Threads)
target_include_directories(core PUBLIC .)
set_source_files_properties(core/version.cpp PROPERTIES
  COMPILE_DEFINITIONS LOCKSTEP_VERSION="${PROJECT_VERSION}" SKIP_PRECOMPILE_HEADERS ON)
add_layer(formats USES core PkgConfig::format_libraries csv rdkit)

# The build chooses the back ends: each file that needs CUDA has a stand-in.
if(LOCKSTEP_CUDA)
  add_layer(device SOURCES device/arena.cpp device/device.cpp device/cuda.cpp device/cuda_recorder.cpp
    device/cuda_setup.cpp USES core torch::cuda)
  set(nccl distributed/nccl.cpp)
else()
  add_layer(device SOURCES device/arena.cpp device/device.cpp device/no_cuda.cpp USES core)
  set(nccl distributed/no_nccl.cpp)
endif()
# The CPU's kernels are compiled once for each instruction set, and kernels/cpu/choice.cpp picks one at run time.
add_library(cpu_kernels STATIC kernels/cpu/choice.cpp kernels/cpu/workers.cpp)
target_link_libraries(cpu_kernels PUBLIC core)
add_vector_code(cpu_kernels avx512 HWY_AVX3)
add_vector_code(cpu_kernels avx2 HWY_AVX2)
add_vector_code(cpu_kernels portable HWY_EMU128)
file(GLOB operations CONFIGURE_DEPENDS kernels/*.cpp kernels/check/*.cpp)
list(FILTER operations EXCLUDE REGEX "/(with|no)_kernels.cpp$")
add_layer(kernels SOURCES ${operations} USES device cpu_kernels)
if(LOCKSTEP_KERNELS)
  add_layer(kernel_code SOURCES kernels/with_kernels.cpp USES core torch::cuda)
  file(GLOB cuda_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} kernels/*.cu)
  foreach(file ${cuda_files})
    add_kernel(kernel_code ${file})
  endforeach()
else()
  add_layer(kernel_code SOURCES kernels/no_kernels.cpp USES core)
endif()
target_link_libraries(kernels PUBLIC kernel_code)

add_layer(distributed
  SOURCES distributed/gradient_sum.cpp distributed/group.cpp distributed/launcher.cpp distributed/placement.cpp
  distributed/rendezvous.cpp distributed/slurm.cpp distributed/socket.cpp distributed/watchdog.cpp ${nccl} USES device)
add_layer(data USES formats kernels)
add_layer(optim USES kernels)
add_layer(models USES kernels)
add_layer(report USES formats)
foreach(file page.css charts.js page.js)
  string(REPLACE "." "_" variable ${file})
  file(READ report/page/${file} ${variable})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report/page/${file})
endforeach()
configure_file(report/page/page_files.h.in ${PROJECT_BINARY_DIR}/generated/page_files.h @ONLY)
target_include_directories(report PRIVATE ${PROJECT_BINARY_DIR}/generated)
add_layer(train USES data distributed optim report)
add_layer(sweep USES train)
add_layer(classification FOLDER tasks/classification USES train models)
add_layer(detection FOLDER tasks/detection USES train models)
add_layer(graph FOLDER tasks/graph USES train models)
add_layer(nuclei FOLDER tasks/nuclei USES train models)
add_layer(tasks SOURCES tasks/registry.cpp USES classification detection graph nuclei)
add_layer(doctor USES train)

file(GLOB commands CONFIGURE_DEPENDS cli/*.cpp)
add_executable(lockstep ${commands})
target_link_libraries(lockstep PUBLIC doctor tasks sweep PkgConfig::cli_libraries)
build_as_one_unit(lockstep)

# The program is installed in site-packages/lockstep/bin, beside torch.
set_target_properties(lockstep PROPERTIES INSTALL_RPATH "$ORIGIN/../../torch/lib;$ORIGIN/../../nvidia/cu13/lib")
# A RUNPATH would not reach the libraries that those open themselves, such as NVRTC's libnvrtc-builtins. An RPATH does.
target_link_options(lockstep PRIVATE LINKER:--disable-new-dtags)
install(TARGETS lockstep DESTINATION lockstep/bin)
# The `lockstep` command compares this with the torch that is installed.
file(STRINGS ${torch_root}/version.py torch_build REGEX "^(__version__|cuda)[ :]")
list(JOIN torch_build "\n" torch_build)
file(CONFIGURE OUTPUT torch.txt CONTENT "${torch_build}\n")
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/torch.txt DESTINATION lockstep/bin)
