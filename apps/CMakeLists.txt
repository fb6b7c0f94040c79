file(GLOB frit_program_sources CONFIGURE_DEPENDS frit/*.cpp)
add_executable(frit_program ${frit_program_sources})
frit_unity(frit_program)
set_target_properties(frit_program PROPERTIES OUTPUT_NAME frit)
target_include_directories(frit_program SYSTEM PRIVATE ${FRIT_PNG_INCLUDE_DIR} ${FRIT_JPEG_INCLUDE_DIR}
                           ${FRIT_JPEG_CONFIG_DIR} ${FRIT_EXIF_INCLUDE_DIR})
target_link_libraries(frit_program PRIVATE frit::llm frit_diagnostics CLI11::CLI11 nlohmann_json::nlohmann_json
                      ${FRIT_PNG_LIBRARY} ${FRIT_JPEG_LIBRARY} ${FRIT_EXIF_LIBRARY})
# These two are mostly library templates, which take long to optimise and run once.
set_source_files_properties(frit/arguments.cpp frit/json.cpp PROPERTIES COMPILE_OPTIONS -O0)
set_property(SOURCE frit/arguments.cpp PROPERTY COMPILE_DEFINITIONS FRIT_VERSION="${PROJECT_VERSION}")

add_subdirectory(frit-sim)
