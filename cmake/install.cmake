include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(frit_package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/frit)
install(TARGETS frit EXPORT frit INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/frit TYPE INCLUDE)
install(EXPORT frit NAMESPACE frit:: FILE frit-targets.cmake DESTINATION ${frit_package_dir})
write_basic_package_version_file(frit-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/frit-config.cmake ${PROJECT_BINARY_DIR}/frit-config-version.cmake
        DESTINATION ${frit_package_dir})
install(FILES LICENSE TYPE DOC)
