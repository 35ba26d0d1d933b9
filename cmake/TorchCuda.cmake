# Finds the CUDA release that torch was built with. Defines the target torch::cuda, and nvcc if there is one.
string(REGEX MATCH "cuda[^\n]*= *['\"](([0-9]+)\\.[0-9]+)" _ "${torch_build}")
set(cuda_release ${CMAKE_MATCH_1})
set(cuda_major ${CMAKE_MATCH_2})

# NVIDIA's wheels have one folder for each library, or since CUDA 13 one for most of them. Those beside torch come first,
# then those that were fetched for an isolated build, then conda's, and then a toolkit of this machine.
find_python_package(fetched nvidia)
set(cuda_folders "")
foreach(wheels ${site_packages}/nvidia ${fetched})
  if(EXISTS ${wheels}/cu${cuda_major})
    list(APPEND cuda_folders ${wheels}/cu${cuda_major} ${wheels}/nccl ${wheels}/cudnn)
  else()
    file(GLOB folders ${wheels}/*)
    list(FILTER folders EXCLUDE REGEX "/cu[0-9]+$")
    list(APPEND cuda_folders ${folders})
  endif()
endforeach()
if(conda_prefix)
  list(APPEND cuda_folders ${conda_prefix}/targets/x86_64-linux ${conda_prefix})
endif()

function(check_nvcc_release result program)
  execute_process(COMMAND ${program} --version OUTPUT_VARIABLE version ERROR_QUIET)
  if(NOT version MATCHES "release ${cuda_major}\\.")
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

find_program(nvcc nvcc HINTS ${cuda_folders} ENV CUDA_HOME PATHS /usr/local/cuda PATH_SUFFIXES bin
             VALIDATOR check_nvcc_release NO_CACHE NO_CMAKE_PATH)
if(nvcc)
  cmake_path(SET toolkit NORMALIZE ${nvcc}/../..)
  list(APPEND cuda_folders ${toolkit})
endif()

# find_in_cuda(VARIABLE FILE SUBFOLDER...): the first folder of CUDA's that holds the file.
function(find_in_cuda variable file)
  find_path(folder_with_file ${file} PATHS ${cuda_folders} PATH_SUFFIXES ${ARGN} NO_DEFAULT_PATH NO_CACHE)
  if(NOT folder_with_file)
    message(FATAL_ERROR "This torch uses CUDA ${cuda_release}, whose ${file} is missing, so either install it as "
      "docs/install.md describes or build for the CPU with CMAKE_ARGS=-DLOCKSTEP_CUDA=OFF.")
  endif()
  set(${variable} ${folder_with_file} PARENT_SCOPE)
endfunction()

add_library(torch::cuda INTERFACE IMPORTED)
target_link_libraries(torch::cuda INTERFACE ${torch_libraries}/libtorch_cuda.so ${torch_libraries}/libc10_cuda.so)
foreach(library libcudart.so.${cuda_major} libnvrtc.so.${cuda_major})
  find_in_cuda(folder ${library} lib lib64)
  target_link_libraries(torch::cuda INTERFACE ${folder}/${library})
  list(APPEND runtime_folders ${folder})
endforeach()
foreach(header cuda_runtime.h crt/host_config.h nv/target nvrtc.h cublas_v2.h cusparse.h cusolverDn.h nccl.h)
  find_in_cuda(folder ${header} include)
  target_include_directories(torch::cuda INTERFACE ${folder})
endforeach()
