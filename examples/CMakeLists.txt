add_executable(camera camera/camera.cpp)
target_link_libraries(camera PRIVATE frit::frit)

add_executable(amd_dispatch amd_dispatch/amd_dispatch.cpp)
target_link_libraries(amd_dispatch PRIVATE frit::frit)

# The application calls OpenCL itself, so it links the loader. frit does not.
find_package(OpenCL REQUIRED)
add_executable(opencl_interop opencl_interop/opencl_interop.cpp)
target_link_libraries(opencl_interop PRIVATE frit::frit OpenCL::OpenCL)
