# Finds LibTorch, and CUDA beside it, in the Python environment that builds the wheel.
# Defines the targets torch::headers, torch::cpu and, with LOCKSTEP_CUDA, torch::cuda.
find_package(Python REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND ${Python_EXECUTABLE} -c "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
  OUTPUT_VARIABLE torch_root OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
cmake_path(GET torch_root PARENT_PATH site_packages)
set(cuda_root ${site_packages}/nvidia/cu13)

include(CMakeDependentOption)
cmake_dependent_option(LOCKSTEP_CUDA "Run on GPUs" ON "EXISTS ${torch_root}/lib/libtorch_cuda.so" OFF)
cmake_dependent_option(LOCKSTEP_KERNELS "Build the fused CUDA kernels" ON "LOCKSTEP_CUDA;EXISTS ${cuda_root}/bin/nvcc" OFF)
if(NOT LOCKSTEP_KERNELS)
  message(WARNING "Building without the fused CUDA kernels: their plain twins run in their place.")
endif()

add_library(torch::headers INTERFACE IMPORTED)
target_include_directories(torch::headers INTERFACE ${torch_root}/include ${torch_root}/include/torch/csrc/api/include)
target_compile_definitions(torch::headers INTERFACE USE_DISTRIBUTED USE_C10D_GLOO USE_C10D_NCCL)

add_library(torch::cpu INTERFACE IMPORTED)
target_link_libraries(torch::cpu INTERFACE torch::headers
  ${torch_root}/lib/libtorch_cpu.so ${torch_root}/lib/libc10.so ${torch_root}/lib/libgomp.so.1)
target_link_options(torch::cpu INTERFACE LINKER:--allow-shlib-undefined)

if(LOCKSTEP_CUDA)
  add_library(torch::cuda INTERFACE IMPORTED)
  target_include_directories(torch::cuda INTERFACE ${cuda_root}/include ${site_packages}/nvidia/nccl/include)
  target_link_libraries(torch::cuda INTERFACE
    ${torch_root}/lib/libtorch_cuda.so ${torch_root}/lib/libc10_cuda.so ${cuda_root}/lib/libcudart.so.13
    ${cuda_root}/lib/libnvrtc.so.13)
endif()
