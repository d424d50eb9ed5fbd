set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)

add_executable(fashion fashion.c)
target_link_libraries(fashion PRIVATE mlcore mlcore_report m)
