target_sources(test_support PRIVATE tables.c)
target_link_libraries(test_support PUBLIC ZLIB::ZLIB)
