#include "backends/cuda/driver.hpp"

#include "support/error.hpp"
#include "support/library.hpp"

namespace frit::device::cuda {
namespace {

constexpr int oldest_version = 12000;  // the first with tensor maps

const Library& driver_library() {
  // Never unloaded: tensors in static storage release their memory at any point of the exit.
  static const auto* const library = new Library({"libcuda.so.1"}, "the NVIDIA driver");
  return *library;
}

const char* text_of(const Driver& api, Result result) {
  const char* text = nullptr;
  return api.error_text(result, &text) == success ? text : "unknown error";
}

}  // namespace

Driver::Driver() : version(installed_version()) {
  const Library& library = driver_library();
  Result (*initialize)(unsigned) = nullptr;
  library.bind(initialize, "cuInit");
  library.bind(error_text, "cuGetErrorString");
  if (version < oldest_version) {
    refuse("the NVIDIA driver offers CUDA {}.{}, and frit needs 12.0 or later; update the driver",
           version / 1000, version % 1000 / 10);
  }
  library.bind(device_count, "cuDeviceGetCount");
  library.bind(device_get, "cuDeviceGet");
  library.bind(device_name, "cuDeviceGetName");
  library.bind(device_attribute, "cuDeviceGetAttribute");
  library.bind(device_bytes, "cuDeviceTotalMem_v2");
  library.bind(context_retain, "cuDevicePrimaryCtxRetain");
  library.bind(context_release, "cuDevicePrimaryCtxRelease_v2");
  library.bind(context_push, "cuCtxPushCurrent_v2");
  library.bind(context_pop, "cuCtxPopCurrent_v2");
  library.bind(stream_create, "cuStreamCreate");
  library.bind(stream_destroy, "cuStreamDestroy_v2");
  library.bind(stream_wait, "cuStreamSynchronize");
  library.bind(event_create, "cuEventCreate");
  library.bind(event_destroy, "cuEventDestroy_v2");
  library.bind(event_record, "cuEventRecord");
  library.bind(event_wait, "cuEventSynchronize");
  library.bind(stream_wait_event, "cuStreamWaitEvent");
  library.bind(pointer_attribute, "cuPointerGetAttribute");
  if (library.find("cuFuncGetParamInfo") != nullptr)
    library.bind(parameter_info, "cuFuncGetParamInfo");
  library.bind(event_milliseconds, "cuEventElapsedTime");
  library.bind(pool_create, "cuMemPoolCreate");
  library.bind(pool_destroy, "cuMemPoolDestroy");
  library.bind(pool_set, "cuMemPoolSetAttribute");
  library.bind(pool_trim, "cuMemPoolTrimTo");
  library.bind(allocate, "cuMemAllocFromPoolAsync");
  library.bind(release, "cuMemFreeAsync");
  library.bind(allocate_plain, "cuMemAlloc_v2");
  library.bind(release_plain, "cuMemFree_v2");
  library.bind(allocate_locked, "cuMemAllocHost_v2");
  library.bind(release_locked, "cuMemFreeHost");
  library.bind(upload, "cuMemcpyHtoDAsync_v2");
  library.bind(download, "cuMemcpyDtoHAsync_v2");
  library.bind(copy, "cuMemcpyDtoDAsync_v2");
  library.bind(module_load, "cuModuleLoadData");
  library.bind(module_unload, "cuModuleUnload");
  library.bind(module_function, "cuModuleGetFunction");
  library.bind(function_set, "cuFuncSetAttribute");
  library.bind(graph_create, "cuGraphCreate");
  library.bind(graph_destroy, "cuGraphDestroy");
  library.bind(graph_add_kernel, "cuGraphAddKernelNode_v2");
  library.bind(graph_add_edges, "cuGraphAddDependencies");
  if (library.find("cuGraphAddDependencies_v2") != nullptr)
    library.bind(graph_add_early_edges, "cuGraphAddDependencies_v2");
  library.bind(graph_instantiate, "cuGraphInstantiateWithFlags");
  library.bind(executable_destroy, "cuGraphExecDestroy");
  library.bind(executable_set_kernel, "cuGraphExecKernelNodeSetParams_v2");
  library.bind(executable_launch, "cuGraphLaunch");
  library.bind(encode_tiled, "cuTensorMapEncodeTiled");
  library.bind(encode_windows, "cuTensorMapEncodeIm2col");
  if (const Result result = initialize(0); result != success) {
    refuse("the NVIDIA driver did not start: {}", text_of(*this, result));
  }
}

void Driver::check(Result result, const char* action) const {
  if (result == success) return;
  if (result == out_of_memory) {
    throw OutOfMemory(fmt::format("CUDA could not {}: the GPU is out of memory", action));
  }
  fail("CUDA could not {}: {} (error {})", action, text_of(*this, result), result);
}

const Driver& driver() {
  static const Driver* const instance = new Driver;
  return *instance;
}

int installed_version() {
  try {
    Result (*get_version)(int*) = nullptr;
    driver_library().bind(get_version, "cuDriverGetVersion");
    int version = 0;
    return get_version(&version) == success ? version : 0;
  } catch (const Error&) {
    return 0;
  }
}

int attribute_of(int device, Attribute which) {
  int value = 0;
  driver().check(driver().device_attribute(&value, which, device), "describe the GPU");
  return value;
}

}  // namespace frit::device::cuda
