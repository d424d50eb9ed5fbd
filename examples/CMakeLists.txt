set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)

add_executable(fashion fashion.c)
target_link_libraries(fashion PRIVATE mlcore mlcore_report m)

add_executable(cart_pole cart_pole.c)
target_link_libraries(cart_pole PRIVATE mlcore m)
if(MLCORE_TESTS)
  add_test(NAME examples/cart_pole COMMAND cart_pole)
endif()

add_library(lesson OBJECT lessons/lesson.c)
target_link_libraries(lesson PUBLIC mlcore mlcore_report)

# add_lesson(<name> <pattern>) builds a lesson, and tests that what it prints shows its point.
function(add_lesson name pattern)
  add_executable(${name} lessons/${name}.c)
  target_link_libraries(${name} PRIVATE lesson)
  if(MLCORE_TESTS)
    add_test(NAME examples/${name} COMMAND ${name})
    set_tests_properties(examples/${name} PROPERTIES PASS_REGULAR_EXPRESSION "${pattern}.*[.]svg"
                         FAIL_REGULAR_EXPRESSION "cannot draw" ENVIRONMENT ASAN_OPTIONS=detect_leaks=0)
  endif()
endfunction()

add_lesson(degree "")
add_lesson(penalty "")
add_lesson(adaline "")
add_lesson(too_right "")
add_lesson(sigmoid "")
