#pragma once

// The headers of 2.0 name the limits of images over buffers. Every call is one of OpenCL 1.2.
#define CL_TARGET_OPENCL_VERSION 200
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>

#include <memory>
#include <string>
#include <string_view>

#include "support/library.hpp"

/// The OpenCL loader, found at run time.
namespace frit::device::opencl {

// clang-format off
#define FRIT_OPENCL_FUNCTIONS(X) \
  X(GetPlatformIDs) X(GetPlatformInfo) X(GetDeviceIDs) X(GetDeviceInfo) \
  X(CreateContext) X(RetainContext) X(ReleaseContext) \
  X(CreateCommandQueue) X(RetainCommandQueue) X(ReleaseCommandQueue) X(GetCommandQueueInfo) \
  X(CreateBuffer) X(CreateSubBuffer) X(CreateImage) X(RetainMemObject) X(ReleaseMemObject) \
  X(GetMemObjectInfo) X(GetImageInfo) \
  X(CreateProgramWithSource) X(CreateProgramWithBinary) X(BuildProgram) X(ReleaseProgram) \
  X(GetProgramInfo) X(GetProgramBuildInfo) \
  X(CreateKernel) X(ReleaseKernel) X(SetKernelArg) X(GetKernelInfo) X(GetKernelArgInfo) \
  X(RetainEvent) X(ReleaseEvent) X(WaitForEvents) X(GetEventInfo) X(GetEventProfilingInfo) \
  X(EnqueueNDRangeKernel) X(EnqueueReadBuffer) X(EnqueueWriteBuffer) X(EnqueueCopyBuffer) \
  X(EnqueueReadImage) X(EnqueueWriteImage) X(EnqueueCopyBufferToImage) X(EnqueueCopyImageToBuffer) \
  X(EnqueueMarkerWithWaitList) X(EnqueueBarrierWithWaitList) X(Flush) X(Finish)
// clang-format on

struct Driver {
  Driver();

  Library library;
#define FRIT_DECLARE(name) decltype(&cl##name) name = nullptr;
  FRIT_OPENCL_FUNCTIONS(FRIT_DECLARE)
#undef FRIT_DECLARE
};

/// The one OpenCL loader of the process. Refuses if there is none.
const Driver& driver();

std::string name_of_error(cl_int status);
/// Throws unless `status` is success. `action` completes "OpenCL could not".
void check(cl_int status, std::string_view action);

struct Release {
  void operator()(cl_context handle) const { driver().ReleaseContext(handle); }
  void operator()(cl_command_queue handle) const { driver().ReleaseCommandQueue(handle); }
  void operator()(cl_mem handle) const { driver().ReleaseMemObject(handle); }
  void operator()(cl_program handle) const { driver().ReleaseProgram(handle); }
  void operator()(cl_kernel handle) const { driver().ReleaseKernel(handle); }
  void operator()(cl_event handle) const { driver().ReleaseEvent(handle); }
};

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Release>;

/// Calls a function whose last parameter receives the status, and owns what it returns.
template <class Function, class... Arguments>
auto create(std::string_view action, Function function, Arguments... arguments) {
  cl_int status = CL_SUCCESS;
  const auto handle = function(arguments..., &status);
  Owned<std::remove_const_t<decltype(handle)>> owned(handle);
  check(status, action);
  return owned;
}

template <class Handle>
Owned<Handle> retain(cl_int (*function)(Handle), Handle handle) {
  check(function(handle), "retain an object of the caller's");
  return Owned<Handle>(handle);
}

/// Calls one of the Get...Info functions.
template <class Value, class Function, class... Arguments>
Value query(Function function, Arguments... arguments) {
  Value value{};
  if constexpr (std::is_same_v<Value, std::string>) {
    std::size_t size = 0;
    check(function(arguments..., 0, nullptr, &size), "describe an object");
    value.resize(size + 1);
    check(function(arguments..., size, value.data(), nullptr), "describe an object");
    value.resize(value.find('\0'));
  } else {
    // NOLINTNEXTLINE(bugprone-sizeof-expression): some values are handles
    check(function(arguments..., sizeof(value), &value, nullptr), "describe an object");
  }
  return value;
}

}  // namespace frit::device::opencl
