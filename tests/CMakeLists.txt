enable_language(CXX)
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

set(sanitized 0)
set(example_flags -pedantic)
if(MLCORE_SANITIZE)
  set(sanitized 1)
  list(APPEND example_flags -fsanitize=${MLCORE_SANITIZE})
endif()

# Many tests link all of OpenBLAS, which gold does in less than half the time.
include(CheckLinkerFlag)
check_linker_flag(C -fuse-ld=gold MLCORE_HAS_GOLD)
if(MLCORE_HAS_GOLD)
  add_link_options(-fuse-ld=gold)
endif()

add_library(test_support OBJECT support.c pokemon.c tables.c)
target_include_directories(test_support PUBLIC . ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(test_support PUBLIC MLC_SANITIZED=${sanitized})
target_link_libraries(test_support PUBLIC PkgConfig::CMOCKA ZLIB::ZLIB m)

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
  target_link_libraries(${target} PRIVATE test_support Threads::Threads)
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
mlcore_test(base/sort INSIDE)
mlcore_test(kernels/gemm INSIDE VARIANTS)
mlcore_test(kernels/moments INSIDE VARIANTS)
mlcore_test(optimizer/minimize INSIDE)
mlcore_test(optimizer/rules VARIANTS)
mlcore_test(data/arrays VARIANTS)
mlcore_test(data/datasets)
mlcore_test(data/names)
mlcore_test(data/windows)
mlcore_test(io/idx)
mlcore_test(io/libsvm INSIDE)
mlcore_test(layers/conformance INSIDE VARIANTS)
mlcore_test(layers/layers VARIANTS)
mlcore_test(layers/sparse VARIANTS)
mlcore_test(layers/transforms VARIANTS)
mlcore_test(layers/transforms_conformance INSIDE)
mlcore_test(layers/transforms_in_models)
mlcore_test(training/descent VARIANTS)
mlcore_test(training/monitor INSIDE)
mlcore_test(training/watch)
mlcore_test(models/adaline)
mlcore_test(models/files INSIDE)
mlcore_test(models/files_kept VARIANTS)
mlcore_test(models/forms INSIDE)
mlcore_test(models/gaussian VARIANTS)
mlcore_test(models/import)
mlcore_test(models/kinds INSIDE)
mlcore_test(models/kmeans VARIANTS)
mlcore_test(models/linear VARIANTS)
mlcore_test(models/linear_forms VARIANTS)
mlcore_test(models/linear_optimum VARIANTS)
mlcore_test(models/logistic)
mlcore_test(models/logistic_inference)
mlcore_test(models/logistic_optimum VARIANTS)
mlcore_test(models/naive_bayes VARIANTS)
mlcore_test(models/network)
mlcore_test(models/perceptron VARIANTS)
mlcore_test(models/prediction VARIANTS)
mlcore_test(models/predictor INSIDE VARIANTS)
mlcore_test(models/predictor_threads)
mlcore_test(models/uncertainty)
mlcore_test(evaluation/cross_validation)
mlcore_test(evaluation/metrics INSIDE VARIANTS)
mlcore_test(evaluation/search)
mlcore_test(evaluation/splits)
mlcore_test(library/guest)
target_compile_definitions(models_files_kept PRIVATE KEPT="${CMAKE_CURRENT_SOURCE_DIR}/models/kept")
target_sources(models_gaussian PRIVATE models/generative_checks.c)
target_sources(models_naive_bayes PRIVATE models/generative_checks.c)

add_library(vector_checks INTERFACE)
mlcore_variants(vector_checks BOTH kernels/vector_checks.c)
add_executable(kernels_vector kernels/test_vector.c)
target_link_libraries(kernels_vector PRIVATE vector_checks mlcore_objects)
add_test(NAME kernels/vector COMMAND kernels_vector)

if(NOT APPLE)
  mlcore_test(models/files_damaged INSIDE)
  target_link_options(models_files_damaged PRIVATE LINKER:--wrap=calloc,--wrap=malloc)
  mlcore_test(models/files_on_disk INSIDE)
  target_link_options(models_files_on_disk PRIVATE LINKER:--wrap=write,--wrap=fsync,--wrap=rename)
  mlcore_test(models/predictor_costs INSIDE VARIANTS)
  target_link_options(models_predictor_costs PRIVATE
      LINKER:--wrap=calloc,--wrap=malloc,--wrap=pthread_mutex_lock,--wrap=pthread_create
      LINKER:--wrap=cblas_sgemm,--wrap=cblas_dgemm)
  mlcore_test(evaluation/without_memory INSIDE)
  target_link_options(evaluation_without_memory PRIVATE LINKER:--wrap=calloc)
  mlcore_test(library/allocation INSIDE VARIANTS)
  target_link_options(library_allocation PRIVATE LINKER:--wrap=calloc,--wrap=malloc)
  mlcore_test(library/memory INSIDE)
  target_link_options(library_memory PRIVATE LINKER:--wrap=calloc,--wrap=malloc,--wrap=free)
  add_test(NAME library/exports
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/library/check_exports.sh $<TARGET_FILE:mlcore>
                   ${PROJECT_SOURCE_DIR})
endif()

add_test(NAME library/headers
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/library/check_headers.sh ${PROJECT_SOURCE_DIR}/include
                 ${CMAKE_C_COMPILER} ${CMAKE_CXX_COMPILER})
mlcore_test(library/abi)
target_link_libraries(library_abi PRIVATE PkgConfig::JANSSON)
target_compile_definitions(library_abi PRIVATE MLC_JANSSON_IS_PRIVATE=$<BOOL:${jansson_is_private}>)

# Optimising this test would take far longer than running it.
add_executable(languages_cpp languages/test_cpp.cpp)
set_target_properties(languages_cpp PROPERTIES CXX_STANDARD 17 CXX_EXTENSIONS OFF)
target_compile_options(languages_cpp PRIVATE -O0 -pedantic -Wsign-conversion -Werror)
target_link_libraries(languages_cpp PRIVATE test_support mlcore)
add_test(NAME languages/cpp COMMAND languages_cpp)

# A locale with a decimal comma, for three tests, which skip that part without it.
execute_process(COMMAND localedef -i de_DE -f UTF-8 ${CMAKE_CURRENT_BINARY_DIR}/de_DE.UTF-8
                OUTPUT_QUIET ERROR_QUIET)
set_tests_properties(base/options io/libsvm models/files PROPERTIES
                     ENVIRONMENT LOCPATH=${CMAKE_CURRENT_BINARY_DIR})

find_package(Python3 REQUIRED)
# The first python3 with NumPy, which on Debian is not always the first on the path.
foreach(python IN ITEMS ${Python3_EXECUTABLE} /usr/bin/python3)
  execute_process(COMMAND ${python} -c "import numpy" RESULT_VARIABLE lacks_numpy ERROR_QUIET)
  if(NOT lacks_numpy)
    set(MLCORE_PYTHON ${python} CACHE FILEPATH "The tests' Python interpreter, with NumPy")
    break()
  endif()
endforeach()
if(NOT MLCORE_PYTHON)
  message(FATAL_ERROR "The tests need NumPy: install it, or set MLCORE_PYTHON.")
endif()

set(check_examples Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/docs/check_examples.py
                   ${PROJECT_SOURCE_DIR} $<TARGET_FILE:mlcore>)
add_test(NAME docs/c COMMAND ${check_examples} c ${CMAKE_C_COMPILER} ${example_flags})
add_test(NAME docs/cpp COMMAND ${check_examples} cpp ${CMAKE_CXX_COMPILER} ${example_flags})

# A sanitized library cannot be loaded into a plain interpreter.
if(NOT MLCORE_SANITIZE)
  set(package ${PROJECT_SOURCE_DIR}/bindings/python)
  set(pytest ${MLCORE_PYTHON} -B -m pytest -q -p no:cacheprovider)
  add_test(NAME docs/python COMMAND ${check_examples} python ${MLCORE_PYTHON})
  add_test(NAME python/package
           COMMAND ${pytest} ${package}/tests --ignore ${package}/tests/test_sklearn.py)
  add_test(NAME python/sklearn COMMAND ${pytest} ${package}/tests/test_sklearn.py)
  add_test(NAME models/safetensors
           COMMAND ${MLCORE_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/models/check_safetensors.py)
  set_tests_properties(python/package python/sklearn models/safetensors PROPERTIES
      TIMEOUT 300 SKIP_RETURN_CODE 77
      ENVIRONMENT "PYTHONPATH=${package};MLCORE_LIBRARY=$<TARGET_FILE:mlcore>")
endif()

add_executable(print_options docs/print_options.c)
target_link_libraries(print_options PRIVATE mlcore)
set(make_options Python3::Interpreter ${PROJECT_SOURCE_DIR}/docs/make_options.py
                 $<TARGET_FILE:print_options> ${PROJECT_SOURCE_DIR}/docs/options.md)
add_custom_target(options_page COMMAND ${make_options} DEPENDS print_options)
add_test(NAME docs/options COMMAND ${make_options} --check)

file(GLOB parts CONFIGURE_DEPENDS parts/*.cmake)
foreach(part IN LISTS parts)
  include(${part})
endforeach()
