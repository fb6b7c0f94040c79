# Finds what the build needs, and names every missing package in one message.

# frit_need(VARIABLE PACKAGE): PACKAGE is missing unless a search left VARIABLE true.
macro(frit_need variable package)
  if(NOT ${variable})
    list(APPEND frit_missing_packages ${package})
  endif()
endmacro()

macro(frit_need_header variable header package)
  find_path(${variable} ${header} ${ARGN})
  frit_need(${variable} ${package})
endmacro()

# frit_need_library(PREFIX NAME HEADER PACKAGE) sets PREFIX_LIBRARY and PREFIX_INCLUDE_DIR.
macro(frit_need_library prefix name header package)
  find_path(${prefix}_INCLUDE_DIR ${header})
  find_library(${prefix}_LIBRARY ${name})
  if(NOT ${prefix}_INCLUDE_DIR OR NOT ${prefix}_LIBRARY)
    list(APPEND frit_missing_packages ${package})
  endif()
endmacro()

find_package(Threads REQUIRED)
find_package(fmt QUIET)
frit_need(fmt_FOUND libfmt-dev)
find_package(nlohmann_json QUIET)
frit_need(nlohmann_json_FOUND nlohmann-json3-dev)
find_path(ZIP_INCLUDE_DIR zipconf.h)
find_library(FRIT_ZIP_LIBRARY zip)
frit_need(FRIT_ZIP_LIBRARY libzip-dev)
frit_need_header(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp libprotozero-dev)
frit_need_header(XXHASH_INCLUDE_DIR xxhash.h libxxhash-dev)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  frit_need_header(XBYAK_INCLUDE_DIR xbyak/xbyak.h libxbyak-dev)
endif()
frit_need_header(DLPACK_INCLUDE_DIR dlpack/dlpack.h libdlpack-dev)
frit_need_header(OPENCL_INCLUDE_DIR CL/cl.h opencl-c-headers)
frit_need_header(VULKAN_INCLUDE_DIR vulkan/vulkan_core.h libvulkan-dev)
frit_need_header(SPIRV_INCLUDE_DIR spirv/unified1/spirv.hpp spirv-headers)
if(FRIT_BUILD_LLM)
  frit_need_library(FRIT_PCRE2 pcre2-8 pcre2.h libpcre2-dev)
  frit_need_library(FRIT_UTF8PROC utf8proc utf8proc.h libutf8proc-dev)
endif()
if(FRIT_BUILD_PROGRAM)
  find_package(CLI11 QUIET)
  frit_need(CLI11_FOUND libcli11-dev)
  frit_need_library(FRIT_PNG png png.h libpng-dev)
  frit_need_library(FRIT_JPEG jpeg jpeglib.h libjpeg-dev)
  # Debian has this header in a folder for each architecture.
  find_path(FRIT_JPEG_CONFIG_DIR jconfig.h)
  frit_need_library(FRIT_EXIF exif libexif/exif-data.h libexif-dev)
  frit_need_header(STB_INCLUDE_DIR stb_image.h libstb-dev PATH_SUFFIXES stb)
endif()
if(FRIT_BUILD_PYTHON)
  find_package(Python 3.11 QUIET COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
  frit_need(Python_FOUND python3-dev)
endif()

if(frit_missing_packages)
  list(JOIN frit_missing_packages " " names)
  message(FATAL_ERROR "frit needs libraries that are not installed. On Debian or Ubuntu:\n"
                      "  sudo apt install ${names}\n")
endif()

# libzip's own CMake package also imports its command-line tools, which may not be installed.
add_library(frit::zip UNKNOWN IMPORTED GLOBAL)
set_target_properties(frit::zip PROPERTIES IMPORTED_LOCATION ${FRIT_ZIP_LIBRARY}
                      INTERFACE_INCLUDE_DIRECTORIES ${ZIP_INCLUDE_DIR})
