# What `cpack` makes: a tarball and a Debian package.
if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The frit authors")
set(CPACK_PACKAGE_DESCRIPTION "frit compiles ONNX models and tensor programs into fused kernels, and runs
them. This package has the command, the libraries and their headers.")
set(CPACK_PACKAGE_FILE_NAME frit-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
# These compile users' own kernels, and frit's on a processor for which it has no emitter.
if(XBYAK_INCLUDE_DIR)
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "gcc | clang, libc6-dev")
else()
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "gcc | clang, libc6-dev")
endif()
include(CPack)
