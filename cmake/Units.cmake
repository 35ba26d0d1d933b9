# How sources are compiled. Even with LibTorch's headers precompiled, each translation unit pays several seconds for the
# templates in them. So the sources are compiled in a few large units, each a unity build of one or more folders.
set(headers ${PROJECT_SOURCE_DIR}/cmake/headers)

add_library(compiled_once STATIC ${headers}/compiled_once.cpp)
target_link_libraries(compiled_once PUBLIC torch::headers nlohmann_json::nlohmann_json Threads::Threads)

add_library(precompiled OBJECT ${headers}/precompiled.cpp)
target_link_libraries(precompiled PUBLIC torch::cpu nlohmann_json::nlohmann_json Threads::Threads)
target_precompile_headers(precompiled PRIVATE ${headers}/precompiled.h)
set_target_properties(compiled_once precompiled PROPERTIES UNITY_BUILD OFF)

# find_sources(VARIABLE FROM path... [EXCEPT pattern...]): the .cpp files at or below the paths. A pattern is a regular
# expression for the end of a path, without its .cpp.
function(find_sources variable)
  cmake_parse_arguments(PARSE_ARGV 1 sources "" "" "FROM;EXCEPT")
  set(found)
  foreach(path ${sources_FROM})
    if(NOT path MATCHES "\\.cpp$")
      string(APPEND path /*.cpp)
    endif()
    file(GLOB_RECURSE files CONFIGURE_DEPENDS ${path})
    list(APPEND found ${files})
  endforeach()
  foreach(pattern ${sources_EXCEPT})
    list(FILTER found EXCLUDE REGEX "/${pattern}\\.cpp$")
  endforeach()
  set(${variable} ${found} PARENT_SCOPE)
endfunction()

# build_as_one_unit(TARGET [WITHOUT_TORCH]): compiles the target's sources as one, apart from any in LOCKSTEP_FOCUS.
function(build_as_one_unit target)
  if("WITHOUT_TORCH" IN_LIST ARGN)
    target_compile_options(${target} PRIVATE "SHELL:-include ${headers}/compiled_once.h")
  elseif(NOT CMAKE_DISABLE_PRECOMPILE_HEADERS)
    target_precompile_headers(${target} REUSE_FROM precompiled)
  endif()
  target_link_libraries(${target} PUBLIC compiled_once torch::cpu)

  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source ${sources})
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    if(LOCKSTEP_FOCUS AND source MATCHES "/(${LOCKSTEP_FOCUS})")
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP focus)
    else()
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP all)
    endif()
  endforeach()
endfunction()

# add_unit(NAME [WITHOUT_TORCH] FROM path... [EXCEPT pattern...] [USES target...]): a static library of those sources.
function(add_unit name)
  cmake_parse_arguments(PARSE_ARGV 1 unit "" "" "FROM;EXCEPT;USES")
  find_sources(sources FROM ${unit_FROM} EXCEPT ${unit_EXCEPT})
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${unit_USES})
  build_as_one_unit(${name} ${unit_UNPARSED_ARGUMENTS})
endfunction()

# optimise_lightly(LEVEL TARGET...): lowers the optimisation of code that has no hot loop, in a release build.
function(optimise_lightly level)
  foreach(target ${ARGN})
    target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:${level}>)
  endforeach()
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
  set_target_properties(${namespace}_code PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
  target_sources(${target} PRIVATE $<TARGET_OBJECTS:${namespace}_code>)
endfunction()

# install_beside_torch(TARGET): installs a program in site-packages/lockstep/bin, from where it finds torch and CUDA.
# A RUNPATH would not reach the libraries that those open themselves, such as NVRTC's builtins. An RPATH does.
function(install_beside_torch target)
  list(REMOVE_DUPLICATES runtime_folders)
  foreach(folder ${runtime_folders})
    cmake_path(IS_PREFIX site_packages ${folder} from_pip)
    if(from_pip OR folder STREQUAL torch_libraries)
      file(RELATIVE_PATH from_program ${site_packages}/lockstep/bin ${folder})
      set(folder $ORIGIN/${from_program})
    endif()
    set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH ${folder})
  endforeach()
  target_link_options(${target} PRIVATE LINKER:--disable-new-dtags)
  install(TARGETS ${target} DESTINATION lockstep/bin)
endfunction()
