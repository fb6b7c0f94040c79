find_package(GTest REQUIRED)

file(GLOB frit_test_sources CONFIGURE_DEPENDS *.cpp)
add_executable(frit_tests ${frit_test_sources})
target_link_libraries(frit_tests PRIVATE frit_tools GTest::gtest_main)
target_compile_options(frit_tests PRIVATE -O0)
target_compile_definitions(frit_tests PRIVATE FRIT_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
