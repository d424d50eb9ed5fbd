set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)

add_library(clothes OBJECT clothes.c)
target_link_libraries(clothes PUBLIC mlcore mlcore_report m)

# bench/tests/test_fashion.c runs these on tiny files.
foreach(name fashion cnn depth strips)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE clothes)
endforeach()

add_executable(cart_pole cart_pole.c)
target_link_libraries(cart_pole PRIVATE mlcore m)
if(MLCORE_TESTS)
  add_test(NAME examples/cart_pole COMMAND cart_pole)
endif()

add_executable(hot_swap hot_swap.c)
target_link_libraries(hot_swap PRIVATE mlcore Threads::Threads m)
if(MLCORE_TESTS)
  add_test(NAME examples/hot_swap COMMAND hot_swap)
endif()

add_executable(slots slots.c)
target_link_libraries(slots PRIVATE mlcore)
add_executable(forecast forecast.c)
target_link_libraries(forecast PRIVATE mlcore m)
if(MLCORE_TESTS)
  set(tiny ${CMAKE_CURRENT_BINARY_DIR}/tiny_sequences)
  include(tiny_sequences.cmake)
  add_test(NAME examples/slots COMMAND slots ${tiny})
  set_tests_properties(examples/slots PROPERTIES PASS_REGULAR_EXPRESSION
                       "Test span F1 1.0000: 200 right of 200 found and 200 wanted\n$")
  add_test(NAME examples/forecast COMMAND forecast ${tiny}/series.csv)
  set_tests_properties(examples/forecast PROPERTIES PASS_REGULAR_EXPRESSION
                       "last value +3.606\nconv1d +0[.][0-9]+\nlstm +0[.][0-9]+\n$")
endif()

add_library(lesson OBJECT lessons/lesson.c)
target_link_libraries(lesson PUBLIC mlcore mlcore_report)
target_link_libraries(depth PRIVATE lesson)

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

add_lesson(degree "=1 +0.6. +0.5.\ndegree=3 +0.2. +0.3.\ndegree=12 +0.1. +1[.]")
add_lesson(penalty "=1e-8 +0.9. +0.7.\nl2=0.1 +0.8. +0.8.\nl2=25 +0.[5-7]. +0.[5-7]")
add_lesson(adaline "standardised: converged.*accuracy 0.6.*accuracy 1.00.*0.06: training diverged")
add_lesson(too_right "rows +1.00 +1.00\nwith them +0.9[0-4] +1.00")
add_lesson(sigmoid "mse: 4.. epochs.*entropy: 3. epochs")
