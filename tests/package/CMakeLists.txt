# A user's project, built against an installed frit.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)
find_package(frit 0.1 REQUIRED)
add_executable(consumer consumer.cpp)
target_link_libraries(consumer PRIVATE frit::frit)
