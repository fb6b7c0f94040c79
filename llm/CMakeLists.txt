file(GLOB_RECURSE frit_llm_sources CONFIGURE_DEPENDS *.cpp)
add_library(frit_llm STATIC ${frit_llm_sources})
frit_unity(frit_llm)
add_library(frit::llm ALIAS frit_llm)
target_include_directories(frit_llm PRIVATE .)
target_include_directories(frit_llm SYSTEM PRIVATE ${FRIT_PCRE2_INCLUDE_DIR} ${FRIT_UTF8PROC_INCLUDE_DIR}
                           ${PROTOZERO_INCLUDE_DIR})
target_link_libraries(frit_llm PUBLIC frit PRIVATE fmt::fmt ${FRIT_PCRE2_LIBRARY} ${FRIT_UTF8PROC_LIBRARY}
                      $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
