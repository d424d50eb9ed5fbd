# Defines mlcore_jansson. Beside a private OpenBLAS it is a private copy too, where the system has
# one that can be linked, so that a host's json_set_alloc_funcs does not reach into mlcore.
add_library(mlcore_jansson INTERFACE)
find_path(MLCORE_JANSSON_INCLUDE jansson.h REQUIRED)
target_include_directories(mlcore_jansson SYSTEM INTERFACE ${MLCORE_JANSSON_INCLUDE})

# Debian compiles the archive for programs, so it cannot reach another library's variables from a
# shared one. It names just one, stdin, in json_loadf, which we never call: any address will do.
set(without_stdin -Wl,--wrap=stdin,--defsym=__wrap_stdin=json_loadf)

set(jansson_is_private OFF)
if(MLCORE_BLAS STREQUAL "private")
  find_library(MLCORE_JANSSON_STATIC libjansson.a)
  if(MLCORE_JANSSON_STATIC)
    include(CheckCSourceCompiles)
    include(CMakePushCheckState)
    cmake_push_check_state(RESET)
    set(CMAKE_REQUIRED_LINK_OPTIONS -shared -Wl,--exclude-libs,ALL ${without_stdin})
    set(CMAKE_REQUIRED_LIBRARIES ${MLCORE_JANSSON_STATIC})
    check_c_source_compiles("int json_loadb(void); int main(void) { return json_loadb(); }"
                            MLCORE_JANSSON_EMBEDS)
    cmake_pop_check_state()
    set(jansson_is_private ${MLCORE_JANSSON_EMBEDS})
  endif()
endif()

if(jansson_is_private)
  target_link_libraries(mlcore_jansson INTERFACE ${MLCORE_JANSSON_STATIC})
  target_link_options(mlcore_jansson INTERFACE
      "$<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,SHARED_LIBRARY>:${without_stdin}>")
else()
  find_library(MLCORE_JANSSON_SHARED jansson REQUIRED)
  target_link_libraries(mlcore_jansson INTERFACE ${MLCORE_JANSSON_SHARED})
endif()
