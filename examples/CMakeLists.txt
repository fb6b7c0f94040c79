foreach(name amd_dispatch camera digits)
  add_executable(${name} ${name}/${name}.cpp)
  target_link_libraries(${name} PRIVATE frit::frit)
endforeach()

# The application calls OpenCL itself, so it links the loader. frit does not.
find_package(OpenCL REQUIRED)
add_executable(opencl_interop opencl_interop/opencl_interop.cpp)
target_link_libraries(opencl_interop PRIVATE frit::frit OpenCL::OpenCL)

add_executable(adreno_interop adreno_interop/adreno_interop.cpp)
target_link_libraries(adreno_interop PRIVATE frit::frit OpenCL::OpenCL)
