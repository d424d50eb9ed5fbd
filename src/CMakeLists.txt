# What a file needs in order to include the library's own headers.
add_library(mlcore_internal INTERFACE)
target_include_directories(mlcore_internal INTERFACE . ${PROJECT_SOURCE_DIR}/include)
# Compensated sums need each operation rounded as written, and settings are stored as plain bytes.
target_compile_options(mlcore_internal INTERFACE
                       -ffp-contract=off -fno-math-errno -fno-strict-aliasing)
target_link_libraries(mlcore_internal INTERFACE
                      mlcore_blas ZLIB::ZLIB PkgConfig::JANSSON Threads::Threads m)

add_library(mlcore_plain OBJECT
    base/cores.c base/error.c base/float_mode.c base/memory.c base/options.c base/pool.c
    base/text.c
    kernels/blas.c kernels/blas_${MLCORE_BLAS}.c kernels/dispatch.c kernels/variant.c)
target_compile_definitions(mlcore_plain PRIVATE MLC_VERSION="${PROJECT_VERSION}")
target_link_libraries(mlcore_plain PRIVATE mlcore_internal)

# The whole library as object files: for libmlcore.so, and for tests of its insides.
add_library(mlcore_objects INTERFACE)
target_sources(mlcore_objects INTERFACE $<TARGET_OBJECTS:mlcore_plain>)
target_link_libraries(mlcore_objects INTERFACE mlcore_internal)
mlcore_variants(mlcore_objects
    BOTH kernels/loops.c
    FLOAT64)

add_library(mlcore SHARED)
add_library(mlcore::mlcore ALIAS mlcore)
target_link_libraries(mlcore PRIVATE mlcore_objects)
target_include_directories(mlcore PUBLIC ${PROJECT_SOURCE_DIR}/include)
set_target_properties(mlcore PROPERTIES LINKER_LANGUAGE C
                      VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
if(NOT APPLE)
  # nodelete: the pool's threads outlive dlclose, so their code must too.
  target_link_options(mlcore PRIVATE
      LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map
      LINKER:--exclude-libs,ALL LINKER:-z,nodelete LINKER:-z,noexecstack)
endif()
