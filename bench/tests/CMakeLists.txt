pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

add_library(bench_harness STATIC harness.c)
target_link_libraries(bench_harness PUBLIC PkgConfig::CMOCKA PkgConfig::JANSSON m)

foreach(name compare fashion report speed)
  add_executable(bench_test_${name} test_${name}.c)
  target_link_libraries(bench_test_${name} PRIVATE bench_harness mlcore_report ZLIB::ZLIB)
  add_test(NAME bench_${name} COMMAND bench_test_${name})
  set_tests_properties(bench_${name} PROPERTIES
      ENVIRONMENT "BENCH=$<TARGET_FILE:mlcore-bench>;EXAMPLES=${PROJECT_BINARY_DIR}/examples")
endforeach()
