file(GLOB frit_program_sources CONFIGURE_DEPENDS frit/*.cpp)
add_executable(frit_program ${frit_program_sources})
frit_unity(frit_program)
set_target_properties(frit_program PROPERTIES OUTPUT_NAME frit)
target_include_directories(frit_program SYSTEM PRIVATE ${FRIT_PNG_INCLUDE_DIR} ${FRIT_JPEG_INCLUDE_DIR}
                           ${FRIT_JPEG_CONFIG_DIR} ${FRIT_EXIF_INCLUDE_DIR})
target_link_libraries(frit_program PRIVATE frit::llm frit_diagnostics CLI11::CLI11 nlohmann_json::nlohmann_json
                      ${FRIT_PNG_LIBRARY} ${FRIT_JPEG_LIBRARY} ${FRIT_EXIF_LIBRARY})
# The page of --html is one string in the program, with its style and its scripts in place.
file(GLOB page_files CONFIGURE_DEPENDS frit/page/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page_files})
file(READ frit/page/page.html page)
foreach(file ${page_files})
  cmake_path(GET file FILENAME name)
  file(READ ${file} text)
  string(REPLACE "/* ${name} */" "${text}" page "${page}")
endforeach()
file(CONFIGURE OUTPUT page_template.inc CONTENT "R\"page(@page@)page\"\n" @ONLY)
target_include_directories(frit_program PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
# These are mostly library templates, which take long to optimise and run once.
set_source_files_properties(frit/arguments.cpp frit/json.cpp frit/page.cpp PROPERTIES COMPILE_OPTIONS -O0)
set_property(SOURCE frit/arguments.cpp PROPERTY COMPILE_DEFINITIONS FRIT_VERSION="${PROJECT_VERSION}")

add_subdirectory(frit-sim)
