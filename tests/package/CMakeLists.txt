# A user's project. USE is a file that has one of the snippets of docs/install.md.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)
add_executable(app consumer.cpp)
if(FETCHED)
  # The first declaration counts. This one only chooses a folder whose files ccache will know.
  include(FetchContent)
  FetchContent_Declare(frit GIT_REPOSITORY ${FRIT_URL} GIT_TAG main SOURCE_DIR ${FETCHED})
endif()
include(${USE})
target_link_libraries(app PRIVATE frit::sim)
