# What `cmake --install` installs, in four components, and the Debian package of it all.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

install(TARGETS mlcore EXPORT mlcore
        LIBRARY COMPONENT mlcore_runtime NAMELINK_COMPONENT mlcore_development
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/mlcore TYPE INCLUDE COMPONENT mlcore_development)
if(MLCORE_PROGRAMS)
  install(TARGETS mlcore-bench RUNTIME COMPONENT mlcore_programs)
endif()

# For find_package. A user of mlcore needs no other package, so the targets are the whole file.
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/mlcore)
install(EXPORT mlcore NAMESPACE mlcore:: FILE mlcoreConfig.cmake
        DESTINATION ${package_folder} COMPONENT mlcore_development)
write_basic_package_version_file(mlcoreConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/mlcoreConfigVersion.cmake
        DESTINATION ${package_folder} COMPONENT mlcore_development)

# For pkg-config. Its paths start from the file itself, so that the tree can move.
file(RELATIVE_PATH libdir_to_includedir
     ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/mlcore.pc.in mlcore.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/mlcore.pc
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT mlcore_development)

# Our licence, and that of each library inside libmlcore.so, as the system words it.
set(notice_folder ${CMAKE_INSTALL_DATAROOTDIR}/doc/mlcore)
install(FILES LICENSE RENAME copyright DESTINATION ${notice_folder} COMPONENT mlcore_notices)
set(has_notices ON)

# mlcore_notice(<library> <Debian package>)
function(mlcore_notice library package)
  string(TOUPPER MLCORE_${library}_NOTICE notice)
  find_file(${notice} NAMES doc/${package}/copyright licenses/${library}/LICENSE
            PATH_SUFFIXES share DOC "The copyright notice of the embedded ${library}")
  if(${notice})
    get_filename_component(text ${${notice}} REALPATH)
    install(FILES ${text} RENAME copyright.${library}
            DESTINATION ${notice_folder} COMPONENT mlcore_notices)
  else()
    message(WARNING "libmlcore.so embeds ${library}, whose copyright notice was not found. "
                    "To make a package or pass the library on, set ${notice} to that file.")
    set(has_notices OFF PARENT_SCOPE)
  endif()
endfunction()

if(MLCORE_BLAS STREQUAL "private")
  mlcore_notice(openblas libopenblas-pthread-dev)
  mlcore_notice(lapack liblapacke-dev)
endif()
if(jansson_is_private)
  mlcore_notice(jansson libjansson-dev)
endif()

if(top_level AND has_notices)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The mlcore authors" CACHE STRING "The package's maintainer")
  set(CPACK_PACKAGE_DESCRIPTION
      "The shared library, its headers, and the files for CMake and pkg-config.")
  set(CPACK_STRIP_FILES ON)
  # Everyone may enter the package's folders, whatever the packager's umask.
  file(WRITE ${PROJECT_BINARY_DIR}/open_folders.cmake
       [[execute_process(COMMAND chmod -R go+rX ${CPACK_TEMPORARY_DIRECTORY})]])
  set(CPACK_PRE_BUILD_SCRIPTS ${PROJECT_BINARY_DIR}/open_folders.cmake)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION libs)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY >=)
  file(WRITE ${PROJECT_BINARY_DIR}/triggers "activate-noawait ldconfig\n")
  set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${PROJECT_BINARY_DIR}/triggers)
  set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
  include(CPack)
endif()
