pkg_check_modules(POPT REQUIRED IMPORTED_TARGET popt)

set(bench_sources
    main.c arguments.c data.c models.c output.c support.c
    compare.c curves.c experiment.c paths.c problem.c results.c trial.c
    prediction.c speed.c workload.c)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_executable(mlcore-bench ${bench_sources})
target_link_libraries(mlcore-bench PRIVATE mlcore mlcore_report PkgConfig::POPT)

# The same program with the peers linked in. peers/run installs them, and says where.
if(EXISTS "${MLCORE_ONNXRUNTIME}/lib/libonnxruntime.so")
  add_executable(mlcore-bench-peers EXCLUDE_FROM_ALL
      ${bench_sources} peers/with_fann.c peers/with_onnxruntime.c)
  target_compile_definitions(mlcore-bench-peers PRIVATE BENCH_PEERS)
  target_include_directories(mlcore-bench-peers PRIVATE .)
  target_include_directories(mlcore-bench-peers SYSTEM PRIVATE
      ${MLCORE_ONNXRUNTIME}/include/onnxruntime/core/session)
  target_link_libraries(mlcore-bench-peers PRIVATE mlcore mlcore_report PkgConfig::POPT
      floatfann ${MLCORE_ONNXRUNTIME}/lib/libonnxruntime.so)

  add_executable(mlcore-start-up EXCLUDE_FROM_ALL peers/start_up.c support.c)
  target_include_directories(mlcore-start-up PRIVATE .)
  target_link_libraries(mlcore-start-up PRIVATE mlcore_report ${CMAKE_DL_LIBS})

  add_library(fit-from-c MODULE EXCLUDE_FROM_ALL
      peers/fit_from_c.c arguments.c models.c support.c ../src/report/clock.c)
  target_include_directories(fit-from-c PRIVATE . ../src)
  target_link_libraries(fit-from-c PRIVATE mlcore PkgConfig::POPT)
  add_dependencies(mlcore-bench-peers mlcore-start-up fit-from-c)
endif()

unset(CMAKE_RUNTIME_OUTPUT_DIRECTORY)
if(MLCORE_TESTS)
  add_subdirectory(tests)
endif()
