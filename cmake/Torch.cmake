# Finds LibTorch, as pip or conda lays it out, and the CUDA that it uses. The build backend names torch's folder in the
# environment variable LOCKSTEP_TORCH. Without that, it is the torch of the Python that builds.
# Defines the targets torch::headers, torch::cpu and, with LOCKSTEP_CUDA, torch::cuda.
find_package(Python REQUIRED COMPONENTS Interpreter)

# find_python_package(VARIABLE NAME): the folders of a package that the building Python can import, if any.
function(find_python_package variable name)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
            "import importlib.util as u; s = u.find_spec('${name}'); print(*s.submodule_search_locations if s else [], sep=';')"
    OUTPUT_VARIABLE folders OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(${variable} "${folders}" PARENT_SCOPE)
endfunction()

set(torch_root "$ENV{LOCKSTEP_TORCH}")
if(NOT torch_root)
  find_python_package(torch_root torch)
endif()
if(NOT torch_root)
  message(FATAL_ERROR "${Python_EXECUTABLE} has no torch, so run scripts/build --tools first.")
endif()
cmake_path(GET torch_root PARENT_PATH site_packages)

# The lines of version.py that tell one build of torch from another.
file(STRINGS ${torch_root}/version.py torch_build REGEX "^(__version__|cuda)[ :]")
list(JOIN torch_build "\n" torch_build)
message(STATUS "Building against ${torch_root}")

if(EXISTS ${torch_root}/include/ATen)
  set(torch_libraries ${torch_root}/lib)
  set(torch_headers ${torch_root}/include)
else()
  # conda keeps them in the environment's lib and include. Other headers there, such as libjpeg's, must not hide those of
  # the system's libraries, so the compiler sees only links to torch's.
  cmake_path(SET conda_prefix NORMALIZE ${site_packages}/../../..)
  cmake_path(APPEND conda_prefix lib OUTPUT_VARIABLE torch_libraries)
  set(torch_headers ${PROJECT_BINARY_DIR}/torch_headers)
  file(MAKE_DIRECTORY ${torch_headers})
  foreach(name ATen c10 caffe2 fmt torch)
    if(NOT EXISTS ${conda_prefix}/include/${name})
      message(FATAL_ERROR "The torch in ${torch_root} lacks the C++ headers of ${name}, so install one from pip or conda.")
    endif()
    file(CREATE_LINK ${conda_prefix}/include/${name} ${torch_headers}/${name} SYMBOLIC)
  endforeach()
endif()
set(runtime_folders ${torch_libraries})  # Where the installed program looks for libraries.

add_library(torch::headers INTERFACE IMPORTED)
target_include_directories(torch::headers INTERFACE ${torch_headers} ${torch_headers}/torch/csrc/api/include)
target_compile_definitions(torch::headers INTERFACE USE_DISTRIBUTED USE_C10D_GLOO USE_C10D_NCCL)

# Our kernels must share torch's OpenMP threads. A torch that brings no OpenMP library uses the compiler's.
file(GLOB openmp ${torch_libraries}/libgomp*.so.1)
if(NOT openmp)
  set(openmp gomp)
endif()

add_library(torch::cpu INTERFACE IMPORTED)
target_link_libraries(torch::cpu INTERFACE torch::headers
  ${torch_libraries}/libtorch_cpu.so ${torch_libraries}/libc10.so ${openmp})
target_link_options(torch::cpu INTERFACE LINKER:--allow-shlib-undefined)

include(CMakeDependentOption)
cmake_dependent_option(LOCKSTEP_CUDA "Run on GPUs" ON "EXISTS ${torch_libraries}/libtorch_cuda.so" OFF)
if(LOCKSTEP_CUDA)
  include(${CMAKE_CURRENT_LIST_DIR}/TorchCuda.cmake)
endif()

cmake_dependent_option(LOCKSTEP_KERNELS "Build the fused CUDA kernels" ON "LOCKSTEP_CUDA;nvcc" OFF)
if(LOCKSTEP_CUDA AND NOT LOCKSTEP_KERNELS)
  message(WARNING "Building without the fused CUDA kernels, which need the nvcc of CUDA ${cuda_major}: their plain twins "
                  "run in their place.")
endif()
