// A stand-in for libcuda.so.1 of the release CUDA_VERSION. It keeps memory and checks calls, but
// runs no kernel. FRIT_SIMULATOR_GPUS lists its GPUs, as in "61 90,no-pools". Each is a compute
// capability, and any of:
//
//   no-pools   it has no memory pools
//   busy       another process has it to itself
//   any-cubin  it loads the code of a later CUDA too
#include <elf.h>

#include <cstdint>
#include <cstdio>
#include <cstring>
#include <map>
#include <mutex>
#include <sstream>
#include <vector>

#include "stand_ins/log.hpp"

namespace {

using stand_in::log;

constexpr int success = 0, invalid_value = 1, out_of_memory = 2, unavailable = 46,
              invalid_image = 200, not_supported = 801;

const std::vector<std::string>& gpus() {
  static const auto& all = *[] {
    auto* words = new std::vector<std::string>;
    std::istringstream text(stand_in::variable("FRIT_SIMULATOR_GPUS"));
    for (std::string word; text >> word;) words->push_back(word);
    return words;
  }();
  return all;
}

thread_local int current = 0;

bool is(int gpu, const char* trait) { return gpus().at(gpu).find(trait) != std::string::npos; }
int capability(int gpu) { return std::stoi(gpus().at(gpu)); }

int shared_bytes(int gpu) {
  switch (capability(gpu)) {
    case 80:
    case 87: return 163 << 10;
    case 90: return 227 << 10;
    default: return (capability(gpu) < 80 ? 64 : 99) << 10;
  }
}

int give_handle(void** handle) {
  *handle = &current;
  return success;
}

struct Allocation {
  std::size_t bytes = 0;
  int gpu = 0;
};

/// By their addresses. Like the list of GPUs, it outlasts static destructors.
std::map<const char*, Allocation>& allocations = *new std::map<const char*, Allocation>;
std::mutex allocations_mutex;

int release(void* address) {
  const std::scoped_lock lock(allocations_mutex);
  allocations.erase(static_cast<char*>(address));
  std::free(address);
  return success;
}

int allocate(void** address, std::size_t bytes, const char* event) {
  constexpr std::size_t alignment = 256;
  log(event, bytes);
  if (posix_memalign(address, alignment, bytes) != 0) return out_of_memory;
  std::memset(*address, 0, bytes);
  const std::scoped_lock lock(allocations_mutex);
  allocations[static_cast<char*>(*address)] = {bytes, current};
  return success;
}

int copy(void* to, const void* from, std::size_t bytes) {
  std::memmove(to, from, bytes);
  return success;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the driver's names
extern "C" {

int cuDriverGetVersion(int* version) { return *version = CUDA_VERSION, success; }
int cuDeviceGetCount(int* count) { return *count = static_cast<int>(gpus().size()), success; }
int cuDeviceGet(int* device, int index) { return *device = index, success; }
int cuDeviceTotalMem_v2(std::size_t* bytes, int /*device*/) {
  return *bytes = std::size_t{8} << 30, success;
}

int cuGetErrorString(int error, const char** text) {
  *text = error == unavailable ? "the device is busy" : "the stand-in refuses that";
  return success;
}

int cuDeviceGetName(char* name, int size, int device) {
  std::snprintf(name, size, "Stand-in %d", capability(device));
  return success;
}

int cuDeviceGetUuid_v2(char* uuid, int device) {
  return *uuid = static_cast<char>(device), success;
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  switch (attribute) {
    case 16: return *value = 16, success;       // multiprocessors
    case 38: return *value = 4 << 20, success;  // L2
    case 75: return *value = capability(device) / 10, success;
    case 76: return *value = capability(device) % 10, success;
    case 97: return *value = shared_bytes(device), success;
    case 115: return *value = is(device, "no-pools") ? 0 : 1, success;
    default: return invalid_value;
  }
}

int cuDevicePrimaryCtxRetain(const void** context, int device) {
  *context = &gpus().at(device);
  return is(device, "busy") ? unavailable : success;
}

int cuCtxPushCurrent_v2(const std::string* context) {
  current = static_cast<int>(context - gpus().data());
  return success;
}

int cuMemPoolCreate(void** pool) {
  return is(current, "no-pools") ? not_supported : give_handle(pool);
}
int cuMemPoolSetAttribute(void* /*pool*/, int /*attribute*/, const std::uint64_t* value) {
  return log("retain", *value), success;
}
int cuMemAllocFromPoolAsync(void** address, std::size_t bytes, const void* pool) {
  return pool == nullptr ? invalid_value : allocate(address, bytes, "allocate-pooled");
}
int cuMemAlloc_v2(void** address, std::size_t bytes) {
  return allocate(address, bytes, "allocate-plain");
}
int cuMemAllocHost_v2(void** address, std::size_t bytes) {
  return allocate(address, bytes, "allocate-locked");
}
int cuMemFreeAsync(void* address) {
  return is(current, "no-pools") ? not_supported : release(address);
}
int cuMemFree_v2(void* address) { return release(address); }
int cuMemFreeHost(void* address) { return release(address); }
int cuMemcpyHtoDAsync_v2(void* to, const void* from, std::size_t bytes) {
  return copy(to, from, bytes);
}
int cuMemcpyDtoHAsync_v2(void* to, const void* from, std::size_t bytes) {
  return copy(to, from, bytes);
}
int cuMemcpyDtoDAsync_v2(void* to, const void* from, std::size_t bytes) {
  return copy(to, from, bytes);
}

int cuPointerGetAttribute(void* value, int attribute, const char* address) {
  const std::scoped_lock lock(allocations_mutex);
  const auto next = allocations.upper_bound(address);
  if (next == allocations.begin()) return invalid_value;
  const auto& [start, allocation] = *std::prev(next);
  if (address >= start + allocation.bytes) return invalid_value;
  constexpr int on_device = 2;
  switch (attribute) {
    case 2: return *static_cast<int*>(value) = on_device, success;        // the kind of memory
    case 3: return *static_cast<const char**>(value) = address, success;  // for kernels
    case 9: return *static_cast<int*>(value) = allocation.gpu, success;
    default: return invalid_value;
  }
}

int cuModuleLoadData(void** module, const Elf64_Ehdr* cubin) {
  const bool is_new = cubin->e_ident[EI_ABIVERSION] >= 8;
  if (is_new && CUDA_VERSION < 13000 && !is(current, "any-cubin")) return invalid_image;
  log("load-sm", (is_new ? cubin->e_flags >> 8 : cubin->e_flags) & 0xff);
  return give_handle(module);
}

int cuFuncSetAttribute(void* /*function*/, int attribute, int value) {
  constexpr int most_shared_bytes = 8;
  return attribute == most_shared_bytes && value > shared_bytes(current) ? invalid_value : success;
}

int cuGraphAddDependencies() { return log("plain-edge"), success; }
#if CUDA_VERSION >= 12030
int cuGraphAddDependencies_v2() { return log("early-edge"), success; }
#endif
int cuGraphLaunch() { return log("launch"), success; }

#define GIVES_HANDLE(name) \
  int name(void** handle) { return give_handle(handle); }
#define RETURNS(result, name) \
  int name() { return result; }
// clang-format off
GIVES_HANDLE(cuStreamCreate) GIVES_HANDLE(cuEventCreate) GIVES_HANDLE(cuModuleGetFunction)
GIVES_HANDLE(cuGraphCreate) GIVES_HANDLE(cuGraphAddKernelNode_v2)
GIVES_HANDLE(cuGraphInstantiateWithFlags)
RETURNS(success, cuInit) RETURNS(success, cuDevicePrimaryCtxRelease_v2)
RETURNS(success, cuCtxPopCurrent_v2) RETURNS(success, cuStreamDestroy_v2)
RETURNS(success, cuStreamSynchronize) RETURNS(success, cuStreamWaitEvent)
RETURNS(success, cuEventDestroy_v2) RETURNS(success, cuEventRecord)
RETURNS(success, cuEventSynchronize) RETURNS(success, cuMemPoolDestroy)
RETURNS(success, cuMemPoolTrimTo) RETURNS(success, cuModuleUnload) RETURNS(success, cuGraphDestroy)
RETURNS(success, cuGraphExecDestroy) RETURNS(success, cuGraphExecKernelNodeSetParams_v2)
RETURNS(success, cuTensorMapEncodeTiled) RETURNS(success, cuTensorMapEncodeIm2col)
RETURNS(not_supported, cuEventElapsedTime)
// clang-format on

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
