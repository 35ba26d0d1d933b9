# LibTorch's headers cost half a minute a file, so they are precompiled once and each layer is one unity build.
add_library(precompiled OBJECT ${PROJECT_SOURCE_DIR}/cmake/precompiled.cpp)
target_link_libraries(precompiled PUBLIC torch::cpu nlohmann_json::nlohmann_json Threads::Threads)
target_precompile_headers(precompiled PRIVATE
  <ATen/ATen.h> <torch/nn/module.h> <torch/nn/modules/linear.h> <torch/csrc/autograd/custom_function.h>
  <fmt/format.h> <fmt/ranges.h> <nlohmann/json.hpp> <filesystem> <future> <map> <ranges> <set> <span>)

function(build_as_one_unit target)
  target_precompile_headers(${target} REUSE_FROM precompiled)
  target_link_libraries(${target} PUBLIC torch::cpu)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endfunction()

# add_layer(NAME [FOLDER path | SOURCES file...] [USES target...]): a static library, by default of all files in NAME/.
function(add_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "FOLDER" "SOURCES;USES")
  if(NOT layer_FOLDER)
    set(layer_FOLDER ${name})
  endif()
  if(NOT layer_SOURCES)
    file(GLOB_RECURSE layer_SOURCES CONFIGURE_DEPENDS ${layer_FOLDER}/*.cpp)
  endif()
  add_library(${name} STATIC ${layer_SOURCES})
  target_link_libraries(${name} PUBLIC ${layer_USES})
  build_as_one_unit(${name})
endfunction()

# add_vector_code(TARGET NAMESPACE HIGHWAY_TARGET): adds a copy of kernels/cpu/vector for one instruction set. Highway
# turns the instructions on for our functions only. A compiler flag would also reach the standard library's inline
# functions, of which the linker keeps any one copy.
function(add_vector_code target namespace highway_target)
  file(GLOB sources CONFIGURE_DEPENDS kernels/cpu/vector/*.cpp)
  add_library(${namespace}_code OBJECT ${sources})
  target_include_directories(${namespace}_code PRIVATE .)
  target_link_libraries(${namespace}_code PRIVATE torch::headers PkgConfig::highway)
  target_compile_definitions(${namespace}_code PRIVATE
    LOCKSTEP_ISA=${namespace} HWY_BASELINE_TARGETS=${highway_target} HWY_COMPILE_ONLY_STATIC HWY_BROKEN_EMU128=0)
  set_target_properties(${namespace}_code PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_sources(${target} PRIVATE $<TARGET_OBJECTS:${namespace}_code>)
endfunction()

# add_kernel(TARGET FILE): compiles a .cu file with the wheel's nvcc, whose layout CMake's CUDA language rejects.
function(add_kernel target source)
  cmake_path(GET source STEM stem)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${stem}.cu.o)
  list(TRANSFORM LOCKSTEP_ARCHITECTURES REPLACE "(.+)" "-gencode=arch=compute_\\1,code=sm_\\1" OUTPUT_VARIABLE codes)
  list(GET LOCKSTEP_ARCHITECTURES -1 newest)
  add_custom_command(
    OUTPUT ${object} DEPENDS ${source} DEPFILE ${object}.d VERBATIM
    COMMAND ${cuda_root}/bin/nvcc -O3 -std=c++20 --Werror=all-warnings -Xcompiler=-fPIC -ccbin=${CMAKE_CXX_COMPILER}
            ${codes} -gencode=arch=compute_${newest},code=compute_${newest} -I${PROJECT_SOURCE_DIR}/src
            -MD -MF ${object}.d -c ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${object})
  target_sources(${target} PRIVATE ${object})
endfunction()

# install_beside_torch(TARGET): installs a program in site-packages/lockstep/bin, from where it finds torch and CUDA.
# A RUNPATH would not reach the libraries that those open themselves, such as NVRTC's builtins. An RPATH does.
function(install_beside_torch target)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH "$ORIGIN/../../torch/lib;$ORIGIN/../../nvidia/cu13/lib")
  target_link_options(${target} PRIVATE LINKER:--disable-new-dtags)
  install(TARGETS ${target} DESTINATION lockstep/bin)
endfunction()
