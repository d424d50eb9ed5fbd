# Defines mlcore_blas: OpenBLAS and LAPACKE, linked as MLCORE_BLAS asks.
add_library(mlcore_blas INTERFACE)

find_path(MLCORE_OPENBLAS_INCLUDE openblas_config.h REQUIRED
          PATH_SUFFIXES openblas-pthread openblas)
find_path(MLCORE_LAPACKE_INCLUDE lapacke.h REQUIRED HINTS ${MLCORE_OPENBLAS_INCLUDE}
          PATH_SUFFIXES lapacke)
target_include_directories(mlcore_blas SYSTEM INTERFACE
                           ${MLCORE_OPENBLAS_INCLUDE} ${MLCORE_LAPACKE_INCLUDE})

# Debian keeps LAPACKE in a library of its own; elsewhere it is part of OpenBLAS.
if(MLCORE_BLAS STREQUAL "private")
  # The pthread build, because Debian's serial one has no locks and OpenMP does not survive fork.
  find_library(MLCORE_OPENBLAS_STATIC NAMES libopenblasp.a libopenblas.a
               PATH_SUFFIXES openblas-pthread)
  find_library(MLCORE_LAPACKE_STATIC liblapacke.a)
  if(NOT MLCORE_OPENBLAS_STATIC OR APPLE)
    message(FATAL_ERROR "A private OpenBLAS needs libopenblas.a and a GNU-style linker. "
                        "Install them, or configure with -DMLCORE_BLAS=shared.")
  endif()
  if(MLCORE_LAPACKE_STATIC)
    target_link_libraries(mlcore_blas INTERFACE ${MLCORE_LAPACKE_STATIC})
  endif()
  # The linker drops libgfortran unless LAPACK wants more of it than blas_private.c supplies.
  target_link_libraries(mlcore_blas INTERFACE ${MLCORE_OPENBLAS_STATIC} gfortran)
  target_link_options(mlcore_blas INTERFACE
      LINKER:--wrap=getenv,--wrap=blas_memory_alloc,--wrap=blas_memory_free)
elseif(MLCORE_BLAS STREQUAL "shared")
  find_library(MLCORE_OPENBLAS_SHARED openblas REQUIRED PATH_SUFFIXES openblas-pthread)
  find_library(MLCORE_LAPACKE_SHARED lapacke)
  if(MLCORE_LAPACKE_SHARED)
    target_link_libraries(mlcore_blas INTERFACE ${MLCORE_LAPACKE_SHARED})
  endif()
  target_link_libraries(mlcore_blas INTERFACE ${MLCORE_OPENBLAS_SHARED})
else()
  message(FATAL_ERROR "MLCORE_BLAS must be private or shared, not \"${MLCORE_BLAS}\".")
endif()
