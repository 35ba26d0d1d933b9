# Each unit is a library of one or more layers, and uses only the units above it in this file. A new file needs no change
# here, and a new folder needs its name in a FROM list.

# The build chooses the back ends: each file that needs CUDA has a stand-in. The kernels' code is added further down.
if(LOCKSTEP_CUDA)
  set(other_back_end no_cuda no_nccl)
  set(cuda torch::cuda)
else()
  set(other_back_end "device/cuda[^/]*" distributed/nccl)
endif()

add_unit(core WITHOUT_TORCH FROM core EXCEPT core/version USES PkgConfig::core_libraries)
add_unit(compute FROM device kernels distributed optim
  EXCEPT ${other_back_end} "cpu/vector/.*" with_kernels no_kernels USES core kernel_code ${cuda})
add_unit(input_output FROM formats data report USES compute PkgConfig::format_libraries csv gdcm protozero rdkit)
add_unit(networks FROM program models USES input_output)
add_unit(engine FROM storage task convert job step run commands sweep doctor USES networks)
add_unit(image_tasks FROM heads tasks/classification tasks/image_regression USES engine)
add_unit(mask_tasks FROM masks tasks/nuclei tasks/segmentation USES engine)
add_unit(tasks FROM tasks/custom tasks/detection tasks/graph tasks/registry.cpp USES image_tasks mask_tasks)

find_sources(sources FROM cli)
add_executable(lockstep ${sources})
target_link_libraries(lockstep PUBLIC tasks PkgConfig::cli_libraries)
build_as_one_unit(lockstep)

# These spend their time in LibTorch and in the other units.
optimise_lightly(-O1 engine lockstep)

target_include_directories(core PUBLIC .)
target_sources(core PRIVATE core/version.cpp)
set_source_files_properties(core/version.cpp PROPERTIES COMPILE_DEFINITIONS LOCKSTEP_VERSION="${PROJECT_VERSION}")

# The CPU's kernels are compiled once for each instruction set, and kernels/cpu/choice.cpp picks one at run time.
add_vector_code(compute avx512 HWY_AVX3)
add_vector_code(compute avx2 HWY_AVX2)
add_vector_code(compute portable HWY_EMU128)

# The GPU's kernels are a library of their own, so that the tests can link their emulation in its place.
add_library(kernel_code STATIC)
target_include_directories(kernel_code PRIVATE .)
target_link_libraries(kernel_code PUBLIC core ${cuda})
if(LOCKSTEP_KERNELS)
  target_sources(kernel_code PRIVATE kernels/with_kernels.cpp)
  file(GLOB cuda_files CONFIGURE_DEPENDS kernels/*.cu)
  add_cuda_code(kernel_code ${cuda_files})
else()
  target_sources(kernel_code PRIVATE kernels/no_kernels.cpp)
endif()

# The report's page is compiled into the program.
foreach(file page.css charts.js page.js)
  string(REPLACE "." "_" variable ${file})
  file(READ report/page/${file} ${variable})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report/page/${file})
endforeach()
configure_file(report/page/page_files.h.in ${PROJECT_BINARY_DIR}/generated/page_files.h @ONLY)
target_include_directories(input_output PRIVATE ${PROJECT_BINARY_DIR}/generated)

install_beside_torch(lockstep)
# The `lockstep` command compares this with the torch that is installed.
file(CONFIGURE OUTPUT torch.txt CONTENT "${torch_build}\n")
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/torch.txt DESTINATION lockstep/bin)
