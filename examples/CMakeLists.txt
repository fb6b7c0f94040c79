add_executable(camera camera/camera.cpp)
target_link_libraries(camera PRIVATE frit::frit)
