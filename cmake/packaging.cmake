# What other projects find the library by: CMake targets, a pkg-config file and a Debian package.
include(CMakePackageConfigHelpers)

add_library(ulna::ulna ALIAS ulna_shared)
add_library(ulna::static ALIAS ulna_static)
set_target_properties(ulna_shared PROPERTIES EXPORT_NAME ulna)
set_target_properties(ulna_static PROPERTIES EXPORT_NAME static)

# A subproject adds nothing to its parent's installation.
if(NOT ULNA_IS_TOP_LEVEL)
  return()
endif()

install(TARGETS ulna_static ulna_shared EXPORT ulna-targets)
install(DIRECTORY include/ulna TYPE INCLUDE)
install(FILES LICENSE TYPE DOC RENAME copyright)

set(destination ${CMAKE_INSTALL_LIBDIR}/cmake/ulna)
write_basic_package_version_file(ulna-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT ulna-targets NAMESPACE ulna:: DESTINATION ${destination})
install(FILES cmake/ulna-config.cmake ${PROJECT_BINARY_DIR}/ulna-config-version.cmake
  DESTINATION ${destination})

# Paths are relative to the file, so that the prefix can be chosen when installing, or moved.
file(RELATIVE_PATH headers_from_libraries
  ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/ulna.pc.in ulna.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/ulna.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The Ulna project" CACHE STRING "The package's maintainer")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "The library, its headers, the ulna command and the LiteRT delegate.")
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
include(CPack)
