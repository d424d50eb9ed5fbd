# Optimising this test would take far longer than running it.
add_executable(languages_cpp languages/test_cpp.cpp)
set_target_properties(languages_cpp PROPERTIES CXX_STANDARD 17 CXX_EXTENSIONS OFF)
target_compile_options(languages_cpp PRIVATE -O0 -pedantic -Wsign-conversion -Werror)
target_link_libraries(languages_cpp PRIVATE test_support mlcore)
add_test(NAME languages/cpp COMMAND languages_cpp)
