include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# frit_add_shared(LIBRARY HEADER...) links LIBRARY_shared from the static library's objects. It
# exports only what the headers declare.
function(frit_add_shared library)
  set(script ${PROJECT_SOURCE_DIR}/cmake/exports.cmake)
  set(exports ${PROJECT_BINARY_DIR}/${library}.map)
  list(JOIN ARGN "," headers)
  add_custom_command(OUTPUT ${exports} DEPENDS ${library} ${script} ${ARGN} VERBATIM
                     COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DARCHIVE=$<TARGET_FILE:${library}>
                             -DHEADERS=${headers} -DOUTPUT=${exports} -P ${script})
  add_library(${library}_shared SHARED $<TARGET_OBJECTS:${library}> ${exports})
  # Threads of the library may still run after a dlclose, so it stays loaded.
  target_link_options(${library}_shared PRIVATE LINKER:--version-script=${exports} LINKER:-z,defs
                      LINKER:-z,nodelete)
  target_compile_features(${library}_shared PUBLIC cxx_std_20)
  target_link_libraries(${library}_shared PRIVATE fmt::fmt)
  set_target_properties(${library}_shared PROPERTIES OUTPUT_NAME ${library} LINK_DEPENDS ${exports}
                        LINKER_LANGUAGE CXX VERSION ${PROJECT_VERSION}
                        SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
endfunction()

# The sanitizers' runtimes belong in the program, which leaves a shared library's symbols undefined.
if(FRIT_SANITIZE OR FRIT_SANITIZE_THREADS OR FRIT_BUILD_FUZZERS)
  set(FRIT_INSTALL_STATIC ON)
endif()
if(FRIT_INSTALL_STATIC)
  set(frit_core frit)
  set(frit_solvers frit_sim)
  set(frit_pc_libraries " -lfmt -lzip -ldl -pthread")
else()
  file(GLOB frit_headers CONFIGURE_DEPENDS include/frit/*)
  frit_add_shared(frit ${frit_headers})
  target_link_libraries(frit_shared PRIVATE frit::zip Threads::Threads ${CMAKE_DL_LIBS})
  frit_add_shared(frit_sim ${PROJECT_SOURCE_DIR}/include/frit/sim.hpp)
  target_link_libraries(frit_sim_shared PUBLIC frit_shared)
  set_property(TARGET frit_sim_shared PROPERTY INSTALL_RPATH $ORIGIN)
  set(frit_core frit_shared)
  set(frit_solvers frit_sim_shared)
endif()
set_property(TARGET ${frit_core} PROPERTY EXPORT_NAME frit)
set_property(TARGET ${frit_solvers} PROPERTY EXPORT_NAME sim)

install(TARGETS ${frit_core} ${frit_solvers} EXPORT frit
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
if(FRIT_BUILD_LLM)
  if(FRIT_INSTALL_STATIC)
    set(frit_language frit_llm)
    set(frit_llm_pc_libraries " -lpcre2-8 -lutf8proc")
  else()
    set(frit_language frit_llm_shared)
    frit_add_shared(frit_llm ${PROJECT_SOURCE_DIR}/include/frit/llm.hpp
                    ${PROJECT_SOURCE_DIR}/include/frit/tokenizer.hpp)
    target_link_libraries(frit_llm_shared PUBLIC frit_shared
                          PRIVATE ${FRIT_PCRE2_LIBRARY} ${FRIT_UTF8PROC_LIBRARY} Threads::Threads)
    set_property(TARGET frit_llm_shared PROPERTY INSTALL_RPATH $ORIGIN)
  endif()
  set_property(TARGET ${frit_language} PROPERTY EXPORT_NAME llm)
  install(TARGETS ${frit_language} EXPORT frit)
  configure_file(cmake/frit-llm.pc.in frit-llm.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/frit-llm.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endif()
install(DIRECTORY include/frit TYPE INCLUDE)
foreach(program frit_program frit-sim frit-mesa)
  if(TARGET ${program})
    install(TARGETS ${program})
  endif()
endforeach()
if(TARGET frit_onnxruntime)
  install(TARGETS frit_onnxruntime DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
install(FILES CHANGELOG.md LICENSE README.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)

set(frit_package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/frit)
install(EXPORT frit NAMESPACE frit:: FILE frit-targets.cmake DESTINATION ${frit_package_dir})
write_basic_package_version_file(frit-config-version.cmake COMPATIBILITY SameMinorVersion)
configure_file(cmake/frit-config.cmake.in frit-config.cmake @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/frit-config.cmake ${PROJECT_BINARY_DIR}/frit-config-version.cmake
        DESTINATION ${frit_package_dir})

# The paths start from the file's own folder, so that an installed tree can move.
file(RELATIVE_PATH frit_pc_includes ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/frit.pc.in frit.pc @ONLY)
configure_file(cmake/frit-sim.pc.in frit-sim.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/frit.pc ${PROJECT_BINARY_DIR}/frit-sim.pc
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
