# Translation units for scripts/lint, which are never built. clang-tidy cannot read GCC's precompiled header, so it gets
# still larger units than the compiler, and parses LibTorch's headers once for each.

# add_lint_unit(NAME [FROM path...] TARGETS target... [EXCEPT pattern]): one unit of the targets' and the paths' sources.
function(add_lint_unit name)
  cmake_parse_arguments(PARSE_ARGV 1 unit "" "" "FROM;TARGETS;EXCEPT")
  find_sources(sources FROM ${unit_FROM})
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${sources})
  foreach(target ${unit_TARGETS})
    get_target_property(sources ${target} SOURCES)
    list(FILTER sources INCLUDE REGEX "^/.*\\.cpp$")
    list(FILTER sources EXCLUDE REGEX "/${unit_EXCEPT}\\.cpp$")
    target_sources(${name} PRIVATE ${sources})
    target_include_directories(${name} PRIVATE $<TARGET_PROPERTY:${target},INCLUDE_DIRECTORIES>)
  endforeach()
  target_link_libraries(${name} PRIVATE tasks GTest::gmock)
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endfunction()

find_package(GTest REQUIRED)
add_lint_unit(lint_components FROM src/core/version.cpp src/kernels/with_kernels.cpp tests/support/devices.cpp
  TARGETS core compute input_output networks engine)
add_lint_unit(lint_tasks TARGETS image_tasks mask_tasks tasks lockstep)
target_include_directories(lint_components PRIVATE tests)
target_compile_definitions(lint_components PRIVATE LOCKSTEP_VERSION="${PROJECT_VERSION}")

# A build with CUDA compiles none of the stand-ins, and only scripts/fuzz compiles the fuzzer. This keeps them compiling.
add_lint_unit(lint_tests FROM src/device/no_cuda.cpp src/distributed/no_nccl.cpp src/kernels/no_kernels.cpp tests/fuzz
  TARGETS kernel_tests unit_tests emulated_kernel_tests assign_file first_batches ask_sweep
  EXCEPT support/devices)  # The emulated suite defines its functions again, so it is linted above.
# Several of these files define `main`, so each gets a name of its own for it. Only a real `main` may omit its return.
set_target_properties(lint_tests PROPERTIES UNITY_BUILD_UNIQUE_ID main)
target_compile_options(lint_tests PRIVATE -Wno-return-type)
