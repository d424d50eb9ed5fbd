pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

set(sanitized 0)
set(example_flags -pedantic)
if(MLCORE_SANITIZE)
  set(sanitized 1)
  list(APPEND example_flags -fsanitize=${MLCORE_SANITIZE})
endif()

add_library(test_support OBJECT support.c)
target_include_directories(test_support PUBLIC . ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(test_support PUBLIC MLC_SANITIZED=${sanitized})
target_link_libraries(test_support PUBLIC PkgConfig::CMOCKA m)

set(plainer_isas ${MLCORE_ISAS})
list(POP_BACK plainer_isas)

# mlcore_test(<folder>/<name> [INSIDE] [VARIANTS]) builds <folder>/test_<name>.c against
# libmlcore.so, or with INSIDE against its objects. With VARIANTS it also runs on each
# instruction set below the best.
function(mlcore_test path)
  cmake_parse_arguments(PARSE_ARGV 1 test "INSIDE;VARIANTS" "" "")
  string(REPLACE "/" "/test_" source ${path})
  string(REPLACE "/" "_" target ${path})
  add_executable(${target} ${source}.c)
  target_link_libraries(${target} PRIVATE test_support ZLIB::ZLIB Threads::Threads)
  if(test_INSIDE)
    target_link_libraries(${target} PRIVATE mlcore_objects)
  else()
    target_link_libraries(${target} PRIVATE mlcore)
  endif()
  add_test(NAME ${path} COMMAND ${target})
  if(test_VARIANTS)
    foreach(isa IN LISTS plainer_isas)
      add_test(NAME ${path}:${isa} COMMAND ${target})
      set_tests_properties(${path}:${isa} PROPERTIES ENVIRONMENT MLCORE_ISA=${isa})
    endforeach()
  endif()
endfunction()

mlcore_test(base/options)
mlcore_test(base/pool INSIDE)
mlcore_test(kernels/gemm INSIDE VARIANTS)
mlcore_test(optimizer/rules VARIANTS)
mlcore_test(optimizer/minimize INSIDE)
mlcore_test(data/arrays VARIANTS)
mlcore_test(data/datasets)
mlcore_test(io/idx)
mlcore_test(layers/conformance INSIDE VARIANTS)
mlcore_test(layers/layers VARIANTS)
mlcore_test(training/descent VARIANTS)
mlcore_test(training/monitor INSIDE)
mlcore_test(models/kinds INSIDE)
mlcore_test(models/forms INSIDE)
mlcore_test(models/uncertainty)
mlcore_test(models/linear VARIANTS)
mlcore_test(models/logistic)
mlcore_test(models/network)
mlcore_test(library/guest)
file(GLOB parts CONFIGURE_DEPENDS parts/*.cmake)
foreach(part IN LISTS parts)
  include(${part})
endforeach()

add_library(vector_checks INTERFACE)
mlcore_variants(vector_checks BOTH kernels/vector_checks.c)
add_executable(kernels_vector kernels/test_vector.c)
target_link_libraries(kernels_vector PRIVATE vector_checks mlcore_objects)
add_test(NAME kernels/vector COMMAND kernels_vector)

if(NOT APPLE)
  mlcore_test(library/allocation INSIDE VARIANTS)
  target_link_options(library_allocation PRIVATE LINKER:--wrap=calloc,--wrap=malloc)
  mlcore_test(library/memory INSIDE)
  target_link_options(library_memory PRIVATE LINKER:--wrap=calloc,--wrap=free)
  add_test(NAME library/exports
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/library/check_exports.sh $<TARGET_FILE:mlcore>
                   ${PROJECT_SOURCE_DIR}/include/mlcore)
endif()

# A locale with a decimal comma, for base/options, which skips that test without it.
execute_process(COMMAND localedef -i de_DE -f UTF-8 ${CMAKE_CURRENT_BINARY_DIR}/de_DE.UTF-8
                OUTPUT_QUIET ERROR_QUIET)
set_tests_properties(base/options PROPERTIES ENVIRONMENT LOCPATH=${CMAKE_CURRENT_BINARY_DIR})

find_package(Python3 REQUIRED)
add_test(NAME docs/examples
         COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/docs/check_examples.py
                 ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR} ${CMAKE_C_COMPILER}
                 ${example_flags})

add_executable(print_options docs/print_options.c)
target_link_libraries(print_options PRIVATE mlcore)
set(make_options Python3::Interpreter ${PROJECT_SOURCE_DIR}/docs/make_options.py
                 $<TARGET_FILE:print_options> ${PROJECT_SOURCE_DIR}/docs/options.md)
add_custom_target(options_page COMMAND ${make_options} DEPENDS print_options)
add_test(NAME docs/options COMMAND ${make_options} --check)
