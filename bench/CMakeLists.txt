pkg_check_modules(POPT REQUIRED IMPORTED_TARGET popt)

add_executable(mlcore-bench
    main.c arguments.c data.c models.c output.c support.c
    compare.c curves.c experiment.c paths.c problem.c results.c trial.c
    speed.c workload.c)
target_link_libraries(mlcore-bench PRIVATE mlcore mlcore_report PkgConfig::POPT)
set_target_properties(mlcore-bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

if(MLCORE_TESTS)
  add_subdirectory(tests)
endif()
