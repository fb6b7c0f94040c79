#include "backends/opencl/driver.hpp"

#include <dlfcn.h>

#include <map>

#include "support/error.hpp"

namespace frit::device::opencl {

namespace {

/// First the one that the process already calls, so that its handles are valid for frit too, and
/// so that a preloaded checker such as oclgrind sees frit's calls.
std::vector<std::string> library_names() {
  Dl_info own{};
  void* function = dlsym(RTLD_DEFAULT, "clGetPlatformIDs");
  if (function != nullptr && dladdr(function, &own) != 0 && own.dli_fname != nullptr)
    return {own.dli_fname, "libOpenCL.so.1"};
  return {"libOpenCL.so.1", "libOpenCL.so"};
}

}  // namespace

Driver::Driver()
    : library(library_names(),
              "the OpenCL loader; install it (ocl-icd-libopencl1) and the GPU's driver") {
#define FRIT_BIND(name) library.bind(name, "cl" #name);
  FRIT_OPENCL_FUNCTIONS(FRIT_BIND)
#undef FRIT_BIND
}

const Driver& driver() {
  // Never unloaded: tensors in static storage release their memory at any point of the exit.
  static const Driver* const instance = new Driver;
  return *instance;
}

std::string name_of_error(cl_int status) {
#define FRIT_NAMED(name) \
  { CL_##name, "CL_" #name }
  static const std::map<cl_int, const char*> names{
      FRIT_NAMED(DEVICE_NOT_AVAILABLE),
      FRIT_NAMED(COMPILER_NOT_AVAILABLE),
      FRIT_NAMED(MEM_OBJECT_ALLOCATION_FAILURE),
      FRIT_NAMED(OUT_OF_RESOURCES),
      FRIT_NAMED(OUT_OF_HOST_MEMORY),
      FRIT_NAMED(PROFILING_INFO_NOT_AVAILABLE),
      FRIT_NAMED(IMAGE_FORMAT_NOT_SUPPORTED),
      FRIT_NAMED(BUILD_PROGRAM_FAILURE),
      FRIT_NAMED(MISALIGNED_SUB_BUFFER_OFFSET),
      FRIT_NAMED(EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST),
      FRIT_NAMED(INVALID_VALUE),
      FRIT_NAMED(INVALID_CONTEXT),
      FRIT_NAMED(INVALID_COMMAND_QUEUE),
      FRIT_NAMED(INVALID_MEM_OBJECT),
      FRIT_NAMED(INVALID_IMAGE_SIZE),
      FRIT_NAMED(INVALID_BINARY),
      FRIT_NAMED(INVALID_BUILD_OPTIONS),
      FRIT_NAMED(INVALID_ARG_VALUE),
      FRIT_NAMED(INVALID_ARG_SIZE),
      FRIT_NAMED(INVALID_KERNEL_ARGS),
      FRIT_NAMED(INVALID_WORK_GROUP_SIZE),
      FRIT_NAMED(INVALID_WORK_ITEM_SIZE),
      FRIT_NAMED(INVALID_GLOBAL_WORK_SIZE),
      FRIT_NAMED(INVALID_EVENT),
      FRIT_NAMED(INVALID_OPERATION),
      FRIT_NAMED(INVALID_BUFFER_SIZE)};
#undef FRIT_NAMED
  const auto found = names.find(status);
  return found != names.end() ? found->second : fmt::format("error {}", status);
}

void check(cl_int status, std::string_view action) {
  if (status == CL_SUCCESS) return;
  const std::string message = fmt::format("OpenCL could not {}: {}", action, name_of_error(status));
  if (status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY)
    throw OutOfMemory(message);
  fail("{}", message);
}

}  // namespace frit::device::opencl
