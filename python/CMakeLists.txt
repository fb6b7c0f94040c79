execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind 3 CONFIG QUIET)
if(NOT nanobind_FOUND)
  message(FATAL_ERROR "frit's Python module needs nanobind 3: ${Python_EXECUTABLE} -m pip install nanobind")
endif()

# The folder python/ of the build is an importable copy of the package.
set(package ${CMAKE_CURRENT_BINARY_DIR}/frit)
file(GLOB sources CONFIGURE_DEPENDS bindings/*.cpp)
file(GLOB scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/frit frit/*.py frit/*.pyi
     frit/py.typed)
file(MAKE_DIRECTORY ${package})
foreach(script ${scripts} torch_backend)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/frit/${script} ${package}/${script} SYMBOLIC)
endforeach()
file(CREATE_LINK ${PROJECT_BINARY_DIR}/bin ${package}/bin SYMBOLIC)
file(CREATE_LINK ${PROJECT_BINARY_DIR}/lib ${package}/lib SYMBOLIC)

# Without this, nanobind checks for the GIL at each change of a reference count.
add_compile_definitions($<$<CONFIG:Release>:NDEBUG>)
# STABLE_ABI takes effect in a wheel for Python 3.12 or later.
nanobind_add_module(frit_python STABLE_ABI NB_DOMAIN frit NB_SUPPRESS_WARNINGS NOMINSIZE PROTECT_STACK
                    ${sources})
set_target_properties(frit_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})
target_include_directories(frit_python SYSTEM PRIVATE ${DLPACK_INCLUDE_DIR})
target_link_libraries(frit_python PRIVATE frit::sim frit::llm)
target_link_options(frit_python PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_property(SOURCE bindings/guards.cpp bindings/jit.cpp PROPERTY COMPILE_OPTIONS -O3)
set_property(SOURCE bindings/module.cpp PROPERTY COMPILE_DEFINITIONS FRIT_VERSION="${PROJECT_VERSION}")

if(NOT SKBUILD)
  return()
endif()

# A wheel carries the command, and the libraries that a system may lack or have under other names.
# Its search path also has the folders of NVIDIA's packages of NVRTC 13 and 12, and NCCL.
set(library_folders lib ../nvidia/cu13/lib ../nvidia/cuda_nvrtc/lib ../nvidia/nccl/lib)
list(TRANSFORM library_folders PREPEND $ORIGIN/ OUTPUT_VARIABLE from_module)
list(TRANSFORM library_folders PREPEND $ORIGIN/../ OUTPUT_VARIABLE from_program)
set_property(TARGET frit_python PROPERTY INSTALL_RPATH ${from_module})
install(TARGETS frit_python DESTINATION frit)
foreach(program frit_program frit-sim frit-mesa)
  if(TARGET ${program})
    set_property(TARGET ${program} PROPERTY INSTALL_RPATH ${from_program})
    install(TARGETS ${program} DESTINATION frit/bin)
  endif()
endforeach()
if(TARGET frit_onnxruntime)
  set_property(TARGET frit_onnxruntime PROPERTY INSTALL_RPATH ${from_program})
  install(TARGETS frit_onnxruntime DESTINATION frit/lib)
endif()
get_target_property(fmt_type fmt::fmt TYPE)
if(fmt_type STREQUAL SHARED_LIBRARY)
  install(FILES $<TARGET_FILE:fmt::fmt> DESTINATION frit/lib
          RENAME $<TARGET_SONAME_FILE_NAME:fmt::fmt>)
endif()
foreach(library ${FRIT_ZIP_LIBRARY} ${FRIT_PNG_LIBRARY} ${FRIT_JPEG_LIBRARY} ${FRIT_EXIF_LIBRARY}
        ${FRIT_PCRE2_LIBRARY} ${FRIT_UTF8PROC_LIBRARY})
  file(REAL_PATH ${library} file)
  if(file MATCHES "lib[a-z0-9-]+\\.so\\.[0-9]+")
    install(FILES ${file} DESTINATION frit/lib RENAME ${CMAKE_MATCH_0})
  endif()
endforeach()

# libzip may link OpenSSL, which a minimal system lacks. The copy gets a name of its own, or Python's
# ssl module would take it for the system's.
find_program(PATCHELF patchelf REQUIRED)
install(CODE "set(patchelf \"${PATCHELF}\")")
install(CODE [[
  file(GLOB zip ${CMAKE_INSTALL_PREFIX}/frit/lib/libzip.so.*)
  file(GET_RUNTIME_DEPENDENCIES LIBRARIES ${zip} RESOLVED_DEPENDENCIES_VAR found
       PRE_INCLUDE_REGEXES ^libcrypto PRE_EXCLUDE_REGEXES .)
  foreach(crypto ${found})
    cmake_path(GET crypto FILENAME name)
    set(copy ${CMAKE_INSTALL_PREFIX}/frit/lib/frit-${name})
    file(COPY_FILE ${crypto} ${copy})
    execute_process(COMMAND ${patchelf} --set-soname frit-${name} ${copy} COMMAND_ERROR_IS_FATAL ANY)
    execute_process(COMMAND ${patchelf} --replace-needed ${name} frit-${name} ${zip}
                    COMMAND_ERROR_IS_FATAL ANY)
    execute_process(COMMAND ${patchelf} --set-rpath $ORIGIN ${zip} COMMAND_ERROR_IS_FATAL ANY)
  endforeach()
]])
