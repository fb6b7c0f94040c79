file(GLOB frit_program_sources CONFIGURE_DEPENDS frit/*.cpp)
add_executable(frit_program ${frit_program_sources})
frit_unity(frit_program)
set_target_properties(frit_program PROPERTIES OUTPUT_NAME frit)
target_include_directories(frit_program SYSTEM PRIVATE ${STB_INCLUDE_DIR})
target_link_libraries(frit_program PRIVATE frit_diagnostics CLI11::CLI11 nlohmann_json::nlohmann_json)
# These two are mostly library templates, which take long to optimise and run once.
set_source_files_properties(frit/arguments.cpp frit/json.cpp PROPERTIES COMPILE_OPTIONS -O0)
set_property(SOURCE frit/arguments.cpp PROPERTY COMPILE_DEFINITIONS FRIT_VERSION="${PROJECT_VERSION}")

add_subdirectory(frit-sim)
