set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)

add_executable(fashion fashion.c)
target_link_libraries(fashion PRIVATE mlcore mlcore_report m)

add_executable(cart_pole cart_pole.c)
target_link_libraries(cart_pole PRIVATE mlcore m)
if(MLCORE_TESTS)
  add_test(NAME examples/cart_pole COMMAND cart_pole)
endif()
