#include "backends/hip/runtime.hpp"

#include "backends/hip/rocm.hpp"
#include "support/error.hpp"

namespace frit::device::hip {

Runtime::Runtime()
    : library(rocm_libraries("amdhip64"), "HIP; install ROCm 6 or 7, or set ROCM_PATH") {
  library.bind(error_text, "hipGetErrorString");
  library.bind(take_last_error, "hipGetLastError");
  library.bind(device_count, "hipGetDeviceCount");
  library.bind(device_get, "hipGetDevice");
  library.bind(device_set, "hipSetDevice");
  library.bind(device_properties, "hipGetDevicePropertiesR0600");
  library.bind(device_attribute, "hipDeviceGetAttribute");
  library.bind(stream_create, "hipStreamCreateWithFlags");
  library.bind(stream_destroy, "hipStreamDestroy");
  library.bind(stream_wait, "hipStreamSynchronize");
  library.bind(stream_wait_event, "hipStreamWaitEvent");
  library.bind(event_create, "hipEventCreateWithFlags");
  library.bind(event_destroy, "hipEventDestroy");
  library.bind(event_record, "hipEventRecord");
  library.bind(event_wait, "hipEventSynchronize");
  library.bind(event_milliseconds, "hipEventElapsedTime");
  library.bind(allocate, "hipMalloc");
  library.bind(release, "hipFree");
  library.bind(copy, "hipMemcpyAsync");
  library.bind(pointer_attributes, "hipPointerGetAttributes");
  library.bind(address_range, "hipMemGetAddressRange");
  library.bind(module_load, "hipModuleLoadData");
  library.bind(module_unload, "hipModuleUnload");
  library.bind(module_function, "hipModuleGetFunction");
  library.bind(launch, "hipModuleLaunchKernel");
  library.bind(graph_create, "hipGraphCreate");
  library.bind(graph_destroy, "hipGraphDestroy");
  library.bind(graph_add_kernel, "hipGraphAddKernelNode");
  library.bind(graph_instantiate, "hipGraphInstantiateWithFlags");
  library.bind(executable_destroy, "hipGraphExecDestroy");
  library.bind(executable_launch, "hipGraphLaunch");
}

bool Runtime::succeeded(Result result) const {
  if (result != success) take_last_error();
  return result == success;
}

void Runtime::check(Result result, const char* action) const {
  if (succeeded(result)) return;
  if (result == out_of_memory)
    throw OutOfMemory(fmt::format("HIP could not {}: the GPU is out of memory", action));
  fail("HIP could not {}: {} (error {})", action, error_text(result), result);
}

const Runtime& runtime() {
  // Never unloaded: tensors in static storage release their memory at any point of the exit.
  static const Runtime* const instance = new Runtime;
  return *instance;
}

}  // namespace frit::device::hip
