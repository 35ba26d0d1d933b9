# Compiles the .cu files by calling nvcc directly, since CMake's CUDA language rejects the layout of PyPI's nvcc.
set(LOCKSTEP_GPUS all CACHE STRING "The GPUs to build the kernels for: all, native, or compute capabilities as in 80,90")
set(all_architectures 75 80 90 100 120)
if(LOCKSTEP_KERNELS)
  execute_process(COMMAND ${nvcc} --list-gpu-arch OUTPUT_VARIABLE known_architectures)
  if(NOT known_architectures MATCHES compute_120)  # Blackwell came with CUDA 12.8.
    list(REMOVE_ITEM all_architectures 100 120)
  endif()
endif()

# The architectures that a wheel would use on this machine's GPUs.
function(find_native_architectures variable)
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader OUTPUT_VARIABLE listing ERROR_QUIET)
  string(REPLACE "." "" listing "${listing}")
  string(REPLACE "\n" ";" capabilities "${listing}")

  list(GET all_architectures 0 oldest)
  set(found "")
  foreach(capability ${capabilities})
    set(best ${oldest})
    foreach(architecture ${all_architectures})
      if(architecture LESS_EQUAL capability)
        set(best ${architecture})
      endif()
    endforeach()
    list(APPEND found ${best})
  endforeach()
  set(${variable} "${found}" PARENT_SCOPE)
endfunction()

# add_cuda_code(TARGET FILE...): adds the .cu files to the target as one object, so that CUDA's headers are read once.
function(add_cuda_code target)
  if(LOCKSTEP_GPUS STREQUAL all)
    set(architectures ${all_architectures})
  elseif(LOCKSTEP_GPUS STREQUAL native)
    find_native_architectures(architectures)
  else()
    string(REPLACE "," ";" architectures ${LOCKSTEP_GPUS})
  endif()
  list(REMOVE_DUPLICATES architectures)
  list(SORT architectures COMPARE NATURAL)

  # Machine code for each architecture, and the newest one's PTX, which the driver translates for later GPUs. A native
  # build without a GPU has only the oldest PTX, and so runs on any.
  list(TRANSFORM architectures REPLACE "(.+)" "-gencode=arch=compute_\\1,code=sm_\\1" OUTPUT_VARIABLE codes)
  if(architectures)
    list(GET architectures -1 ptx)
  else()
    list(GET all_architectures 0 ptx)
  endif()
  list(APPEND codes -gencode=arch=compute_${ptx},code=compute_${ptx})
  message(STATUS "CUDA kernels: machine code for [${architectures}], PTX for ${ptx}")

  set(unit ${CMAKE_CURRENT_BINARY_DIR}/${target}.cu)
  list(TRANSFORM ARGN REPLACE "(.+)" "#include \"\\1\"\n" OUTPUT_VARIABLE includes)
  list(JOIN includes "" includes)
  file(CONFIGURE OUTPUT ${unit} CONTENT "${includes}")
  add_custom_command(
    OUTPUT ${unit}.o DEPENDS ${unit} DEPFILE ${unit}.d VERBATIM
    COMMAND ${nvcc} -O3 -std=c++20 --Werror=all-warnings -Xcompiler=-fPIC -ccbin=${CMAKE_CXX_COMPILER}
            ${codes} -I${PROJECT_SOURCE_DIR}/src -MD -MF ${unit}.d -c ${unit} -o ${unit}.o)
  target_sources(${target} PRIVATE ${unit}.o)
endfunction()
