# Settings for a build inside another project. They hold in mlcore's folders alone.

# project() gives its version to a host that has none, whose packages would then bear it.
if(host_version STREQUAL "")
  foreach(part "" _MAJOR _MINOR _PATCH _TWEAK)
    unset(CMAKE_PROJECT_VERSION${part} CACHE)
  endforeach()
endif()

# A host without a build type has not asked for a slow library.
add_compile_options("$<$<CONFIG:>:-O3;-DNDEBUG>")

# What a host may choose for its own code, and ours cannot bear: we test for NaN, and files share
# the names of their static functions.
add_compile_options(-fno-fast-math)
set(CMAKE_UNITY_BUILD OFF)
set(CMAKE_C_EXTENSIONS ON)
