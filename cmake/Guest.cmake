# Settings for a build inside another project. They hold in mlcore's folders alone.

# project() gives its version to a host that has none, whose packages would then bear it.
if(host_version STREQUAL "")
  foreach(part "" _MAJOR _MINOR _PATCH _TWEAK)
    unset(CMAKE_PROJECT_VERSION${part} CACHE)
  endforeach()
endif()

# A host without a build type has not asked for a slow library.
add_compile_options("$<$<CONFIG:>:-O3;-DNDEBUG>")

# A host's choices are for its own code. Ours tests for NaN, has not met the host's warnings, reuses
# the names of static functions, and is reached from OpenBLAS in ways that only the linker sees.
add_compile_options(-fno-fast-math -w)
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)
set(CMAKE_UNITY_BUILD OFF)
set(CMAKE_C_EXTENSIONS ON)
