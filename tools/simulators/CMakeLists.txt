find_path(LIBDRM_INCLUDE_DIR amdgpu_drm.h PATH_SUFFIXES libdrm REQUIRED)

# add_simulator(NAME) builds build/simulators/libNAME.so from NAME/ and common/, for LD_PRELOAD.
function(add_simulator name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS common/*.cpp ${name}/*.cpp)
  add_library(${name}_simulator MODULE ${sources})
  set_target_properties(${name}_simulator PROPERTIES OUTPUT_NAME ${name} CXX_VISIBILITY_PRESET hidden
                        VISIBILITY_INLINES_HIDDEN ON
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/simulators)
  target_include_directories(${name}_simulator PRIVATE .)
  target_link_libraries(${name}_simulator PRIVATE fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
  # The fortified C library would define some of the intercepted functions inline.
  target_compile_options(${name}_simulator PRIVATE -U_FORTIFY_SOURCE)
endfunction()

add_simulator(amd)
# The kernel's kfd_ioctl.h includes <drm/drm.h>, which Debian 12 has only as <libdrm/drm.h>.
file(CREATE_LINK ${LIBDRM_INCLUDE_DIR} ${CMAKE_CURRENT_BINARY_DIR}/drm SYMBOLIC)
target_include_directories(amd_simulator SYSTEM PRIVATE ${LIBDRM_INCLUDE_DIR} ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(amd_simulator PRIVATE TOPOLOGY="${CMAKE_CURRENT_SOURCE_DIR}/amd/topology")
# The interpreter's loops over lanes are the time of most tests. It runs only where it is built.
file(GLOB rdna3_sources CONFIGURE_DEPENDS amd/rdna3/*.cpp)
set_source_files_properties(${rdna3_sources} PROPERTIES COMPILE_OPTIONS
                            "-O2;-march=native;-ftree-vectorize;-fno-math-errno;-fno-trapping-math")

add_simulator(adreno)
file(GLOB ir3_sources CONFIGURE_DEPENDS adreno/bus.cpp adreno/ir3/*.cpp)
list(FILTER ir3_sources EXCLUDE REGEX "/(decode|print|program).cpp$")
set_source_files_properties(${ir3_sources} PROPERTIES COMPILE_OPTIONS
                            "-O2;-march=native;-ftree-vectorize;-fno-math-errno;-fno-trapping-math")

# The OpenCL loader finds the stand-in for Qualcomm's driver through build/simulators/vendors/.
add_library(qualcomm_opencl MODULE qualcomm_opencl/driver.cpp common/report.cpp)
set_target_properties(qualcomm_opencl PROPERTIES CXX_VISIBILITY_PRESET hidden
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/simulators)
target_include_directories(qualcomm_opencl PRIVATE .)
target_link_libraries(qualcomm_opencl PRIVATE fmt::fmt)
file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/simulators/vendors/qualcomm.icd
     CONTENT "$<TARGET_FILE:qualcomm_opencl>\n")

# add_stand_in(NAME SOURCE LIBRARY) builds build/simulators/NAME/LIBRARY from stand_ins/SOURCE.cpp.
add_custom_target(stand_ins)
function(add_stand_in name source library)
  add_library(${name} MODULE stand_ins/${source}.cpp)
  set_target_properties(${name} PROPERTIES PREFIX "" OUTPUT_NAME ${library} SUFFIX ""
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/simulators/${name})
  target_include_directories(${name} PRIVATE .)
  add_dependencies(stand_ins ${name})
endfunction()

add_stand_in(cuda_12_2 cuda libcuda.so.1)
target_compile_definitions(cuda_12_2 PRIVATE CUDA_VERSION=12020)
add_stand_in(cuda_13_0 cuda libcuda.so.1)
target_compile_definitions(cuda_13_0 PRIVATE CUDA_VERSION=13000)
add_stand_in(nccl nccl libnccl.so.2)
add_stand_in(hide_nvrtc hide_nvrtc audit.so)
find_library(VULKAN_LOADER libvulkan.so.1)
if(VULKAN_LOADER)
  add_stand_in(poor_vulkan vulkan libvulkan.so.1)
  target_compile_definitions(poor_vulkan PRIVATE LOADER="${VULKAN_LOADER}")
  target_link_libraries(poor_vulkan PRIVATE ${CMAKE_DL_LIBS})
endif()
