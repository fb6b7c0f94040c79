# `./dev` puts the headers in .cache/onnxruntime. The plugin links nothing of ONNX Runtime's.
find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_env_config_keys.h
          HINTS ${PROJECT_SOURCE_DIR}/.cache/onnxruntime/include
          PATH_SUFFIXES onnxruntime onnxruntime/core/session NO_CMAKE_FIND_ROOT_PATH)
if(NOT ONNXRUNTIME_INCLUDE_DIR)
  message(STATUS "The plugin for ONNX Runtime is left out: it needs the headers of 1.24 or later")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(frit_onnxruntime MODULE ${sources})
frit_unity(frit_onnxruntime)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(frit_onnxruntime PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
                      LINK_DEPENDS ${exports})
target_include_directories(frit_onnxruntime SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR}
                           ${PROTOZERO_INCLUDE_DIR})
target_compile_definitions(frit_onnxruntime PRIVATE FRIT_VERSION="${PROJECT_VERSION}")
target_link_libraries(frit_onnxruntime PRIVATE frit::frit)
# frit's threads may still run after ONNX Runtime has closed the library, so it stays loaded.
target_link_options(frit_onnxruntime PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)
