# Progress bars, tables and plots for the project's programs. Not part of libmlcore.
add_library(mlcore_report STATIC clock.c picture.c plot.c progress.c table.c)
target_include_directories(mlcore_report PUBLIC .. ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(mlcore_report PUBLIC PkgConfig::JANSSON ZLIB::ZLIB m)
