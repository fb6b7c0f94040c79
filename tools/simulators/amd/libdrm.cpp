// The few calls of libdrm by which ROCm asks about the GPU. libdrm itself would look for a real
// character device.
#include <amdgpu.h>
#include <fcntl.h>
#include <unistd.h>

#include "amd/gpu.hpp"

struct amdgpu_device {
  int descriptor;
};

SIMULATOR_EXPORT int drmOpenRender(int minor) {
  return open(fmt::format("/dev/dri/renderD{}", minor).c_str(), O_RDWR | O_CLOEXEC);
}

SIMULATOR_EXPORT int drmClose(int descriptor) { return close(descriptor); }

SIMULATOR_EXPORT int drmCommandWriteRead(int /*descriptor*/, unsigned long command, void* data,
                                         unsigned long /*bytes*/) {
  simulator::reject("unknown DRM command {:#x} with {}", command, data);
}

/// Like libdrm, it keeps one descriptor of its own for the GPU.
SIMULATOR_EXPORT int amdgpu_device_initialize(int /*descriptor*/, uint32_t* major, uint32_t* minor,
                                              amdgpu_device_handle* device) {
  *major = 3;
  *minor = 59;
  static amdgpu_device only{drmOpenRender(128)};
  *device = &only;
  return 0;
}

SIMULATOR_EXPORT int amdgpu_device_deinitialize(amdgpu_device_handle /*device*/) { return 0; }

SIMULATOR_EXPORT int amdgpu_device_get_fd(amdgpu_device_handle device) {
  return device->descriptor;
}

SIMULATOR_EXPORT const char* amdgpu_get_marketing_name(amdgpu_device_handle /*device*/) {
  return "Simulated Radeon";
}

SIMULATOR_EXPORT int amdgpu_query_gpu_info(amdgpu_device_handle /*device*/, amdgpu_gpu_info* info) {
  constexpr uint32_t family_gc_11_0_0 = 145;
  *info = {};
  info->family_id = family_gc_11_0_0;
  info->gpu_counter_freq = simulator::amd::clock_hertz / 1000;
  return 0;
}
