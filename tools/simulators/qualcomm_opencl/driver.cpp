// A stand-in for Qualcomm's OpenCL driver, behind the usual loader. It has memory and no kernels.
// Like the real one it gets that memory from /dev/kgsl-3d0, takes dma-bufs through its extensions,
// and keeps the GPU address at byte 0xa0 of a cl_mem. A second platform is another vendor's.
#define CL_TARGET_OPENCL_VERSION 200
#include <CL/cl_icd.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <functional>

#include "common/address_space.hpp"

using namespace simulator;

namespace {
const cl_icd_dispatch* functions();
}

struct _cl_platform_id {
  const cl_icd_dispatch* table = functions();
  const char* vendor;
};
struct _cl_device_id {
  const cl_icd_dispatch* table = functions();
  cl_platform_id platform;
};
struct _cl_context {
  const cl_icd_dispatch* table = functions();
  cl_device_id device;
};
struct _cl_command_queue {
  const cl_icd_dispatch* table = functions();
};
struct _cl_mem {
  const cl_icd_dispatch* table = functions();
  cl_context context = nullptr;
  cl_mem parent = nullptr;
  cl_mem_flags flags = 0;
  cl_mem_object_type type = CL_MEM_OBJECT_BUFFER;
  u32 object = 0;
  std::size_t bytes = 0, offset = 0, width = 0, height = 0, pitch = 0, mapped_bytes = 0;
  cl_image_format format{};
  std::byte* host = nullptr;
  std::atomic<cl_uint> references = 1;
  void(CL_CALLBACK* on_end)(cl_mem, void*) = nullptr;
  void* on_end_argument = nullptr;
  u64 unused[4] = {};
  u64 address = 0;
};
static_assert(offsetof(_cl_mem, address) == 0xa0);

namespace {

constexpr std::size_t padding_bytes = 64, pitch_pixels = 32;

struct Vendor {
  _cl_platform_id platform;
  _cl_device_id device{.platform = &platform};
  _cl_context context{.device = &device};
};
std::array<Vendor, 2> vendors{{{{.vendor = "QUALCOMM"}}, {{.vendor = "Mesa/X.org"}}}};
_cl_command_queue the_queue;

bool has_dma_heaps() { return setting("FRIT_SIMULATOR_KERNEL") == "5.10"; }

/// Where a query's answer goes.
struct Answer {
  std::size_t room;
  void* place;
  std::size_t* size;

  [[nodiscard]] cl_int bytes(const void* value, std::size_t count) const {
    if (place != nullptr && room < count) return CL_INVALID_VALUE;
    if (place != nullptr) std::memcpy(place, value, count);
    if (size != nullptr) *size = count;
    return CL_SUCCESS;
  }
  cl_int operator()(const char* text) const { return bytes(text, std::strlen(text) + 1); }
  template <class Value>
  cl_int operator()(Value value) const {
    return bytes(&value, sizeof(Value));  // NOLINT(bugprone-sizeof-expression): some are handles
  }
};

template <class Handle>
Handle made(Handle handle, cl_int* status, cl_int error = CL_SUCCESS) {
  if (status != nullptr) *status = error;
  return error == CL_SUCCESS ? handle : nullptr;
}

cl_int platform_info(cl_platform_id platform, cl_uint what, size_t room, void* place,
                     size_t* size) {
  const Answer answer{room, place, size};
  switch (what) {
    case CL_PLATFORM_EXTENSIONS: return answer("cl_khr_icd");
    case CL_PLATFORM_VERSION: return answer("OpenCL 2.0");
    case CL_PLATFORM_ICD_SUFFIX_KHR:
      return answer(platform == &vendors[0].platform ? "QCOM" : "MESA");
    default: return answer(platform->vendor);
  }
}

cl_int device_info(cl_device_id device, cl_uint what, size_t room, void* place, size_t* size) {
  const Answer answer{room, place, size};
  switch (what) {
    case CL_DEVICE_PLATFORM: return answer(device->platform);
    case CL_DEVICE_EXT_MEM_PADDING_IN_BYTES_QCOM: return answer(padding_bytes);
    case CL_DEVICE_PAGE_SIZE_QCOM: return answer(std::size_t{page_bytes});
    case CL_DEVICE_EXTENSIONS:
      return answer(has_dma_heaps() ? "cl_qcom_ext_host_ptr cl_qcom_dmabuf_host_ptr"
                                    : "cl_qcom_ext_host_ptr cl_qcom_ion_host_ptr");
    default: return CL_INVALID_VALUE;
  }
}

cl_int memory_info(cl_mem memory, cl_uint what, size_t room, void* place, size_t* size) {
  const Answer answer{room, place, size};
  switch (what) {
    case CL_MEM_TYPE: return answer(memory->type);
    case CL_MEM_FLAGS: return answer(memory->flags);
    case CL_MEM_SIZE: return answer(memory->bytes);
    case CL_MEM_OFFSET: return answer(memory->offset);
    case CL_MEM_CONTEXT: return answer(memory->context);
    case CL_MEM_ASSOCIATED_MEMOBJECT: return answer(memory->parent);
    case CL_MEM_REFERENCE_COUNT: return answer(memory->references.load());
    case CL_IMAGE_FORMAT: return answer(memory->format);
    case CL_IMAGE_WIDTH: return answer(memory->width);
    case CL_IMAGE_HEIGHT: return answer(memory->height);
    case CL_IMAGE_ROW_PITCH: return answer(memory->pitch);
    default: return CL_INVALID_VALUE;
  }
}

std::size_t pixel_bytes(const cl_image_format& format) {
  const cl_channel_type type = format.image_channel_data_type;
  return type == CL_FLOAT ? 16 : type == CL_HALF_FLOAT ? 8 : 4;
}

cl_int image_limits(cl_device_id, size_t width, size_t /*height*/, const cl_image_format* format,
                    cl_uint what, size_t room, void* place, size_t* size) {
  if (what != CL_IMAGE_ROW_PITCH) return CL_INVALID_VALUE;
  return Answer{room, place, size}(round_up(width, pitch_pixels) * pixel_bytes(*format));
}

int kgsl() {
  static const int descriptor = open("/dev/kgsl-3d0", O_RDWR | O_CLOEXEC);
  return descriptor;
}

template <std::size_t words>
void call(unsigned long request, std::array<u64, words>& arguments) {
  if (ioctl(kgsl(), request, arguments.data()) != 0) reject("the OpenCL driver's ioctl failed");
}

/// Takes a dma-buf on the terms of the extensions.
cl_int import(_cl_mem& memory, const cl_mem_ion_host_ptr& external) {
  constexpr cl_uint dma_buf_type = 0x411d;
  const cl_mem_ext_host_ptr& kind = external.ext_host_ptr;
  if ((memory.flags & CL_MEM_USE_HOST_PTR) == 0 ||
      kind.allocation_type != (has_dma_heaps() ? dma_buf_type : CL_MEM_ION_HOST_PTR_QCOM) ||
      kind.host_cache_policy !=
          (has_dma_heaps() ? CL_MEM_HOST_WRITEBACK_QCOM : CL_MEM_HOST_UNCACHED_QCOM) ||
      reinterpret_cast<u64>(external.ion_hostptr) % page_bytes != 0 ||
      lseek(external.ion_filedesc, 0, SEEK_END) < static_cast<off_t>(memory.bytes + padding_bytes))
    return CL_INVALID_VALUE;
  std::array<u64, 4> request{reinterpret_cast<u64>(&external.ion_filedesc), sizeof(int), 0, 3};
  call(0xc0200948, request);
  memory.object = request[3] >> 32;
  memory.host = static_cast<std::byte*>(external.ion_hostptr);
  return CL_SUCCESS;
}

/// Gives an object its memory. `fill` copies the host's data into it.
cl_mem finish(std::unique_ptr<_cl_mem> memory, void* host, cl_int* status,
              const std::function<void(cl_mem)>& fill) {
  if ((memory->flags & CL_MEM_EXT_HOST_PTR_QCOM) != 0) {
    const cl_int error = import(*memory, *static_cast<cl_mem_ion_host_ptr*>(host));
    if (error != CL_SUCCESS) return made<cl_mem>(nullptr, status, error);
  } else {
    std::array<u64, 6> request{memory->bytes};
    call(0xc0300945, request);
    memory->object = static_cast<u32>(request[4]);
    memory->mapped_bytes = request[3];
    memory->host = static_cast<std::byte*>(mmap(nullptr, request[3], PROT_READ | PROT_WRITE,
                                                MAP_SHARED, kgsl(), memory->object * page_bytes));
  }
  std::array<u64, 6> info{0, 0, 0, 0, 0, memory->object};
  call(0xc0300947, info);
  memory->address = info[0];
  if ((memory->flags & CL_MEM_COPY_HOST_PTR) != 0) fill(memory.get());
  return made(memory.release(), status);
}

/// Copies rows with no gaps to or from a region of an image.
cl_int copy_pixels(cl_mem image, const size_t* origin, const size_t* region, const void* host,
                   bool writes) {
  const std::size_t pixel = pixel_bytes(image->format), row = region[0] * pixel;
  for (std::size_t y = 0; y < region[1]; ++y) {
    std::byte* own = image->host + (origin[1] + y) * image->pitch + origin[0] * pixel;
    std::byte* other = static_cast<std::byte*>(const_cast<void*>(host)) + y * row;
    std::memcpy(writes ? own : other, writes ? other : own, row);
  }
  return CL_SUCCESS;
}

cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t bytes, void* host,
                     cl_int* status) {
  if (bytes == 0) return made<cl_mem>(nullptr, status, CL_INVALID_BUFFER_SIZE);
  return finish(
      std::unique_ptr<_cl_mem>(new _cl_mem{.context = context, .flags = flags, .bytes = bytes}),
      host, status, [&](cl_mem buffer) { std::memcpy(buffer->host, host, bytes); });
}

cl_mem create_sub_buffer(cl_mem parent, cl_mem_flags flags, cl_buffer_create_type,
                         const void* where, cl_int* status) {
  const auto [offset, bytes] = *static_cast<const cl_buffer_region*>(where);
  ++parent->references;
  return made(new _cl_mem{.context = parent->context,
                          .parent = parent,
                          .flags = flags,
                          .bytes = bytes,
                          .offset = offset,
                          .host = parent->host + offset,
                          .address = parent->address},
              status);
}

cl_mem create_image(cl_context context, cl_mem_flags flags, const cl_image_format* format,
                    const cl_image_desc* shape, void* host, cl_int* status) {
  const std::array<size_t, 2> origin{}, region{shape->image_width, shape->image_height};
  const std::size_t pitch = round_up(region[0], pitch_pixels) * pixel_bytes(*format);
  if (shape->image_row_pitch != ((flags & CL_MEM_EXT_HOST_PTR_QCOM) != 0 ? pitch : 0))
    return made<cl_mem>(nullptr, status, CL_INVALID_IMAGE_DESCRIPTOR);
  return finish(std::unique_ptr<_cl_mem>(new _cl_mem{.context = context,
                                                     .flags = flags,
                                                     .type = shape->image_type,
                                                     .bytes = pitch * region[1],
                                                     .width = region[0],
                                                     .height = region[1],
                                                     .pitch = pitch,
                                                     .format = *format}),
                host, status, [&](cl_mem image) {
                  copy_pixels(image, origin.data(), region.data(), host, true);
                });
}

cl_int release(cl_mem memory) {
  if (--memory->references > 0) return CL_SUCCESS;
  std::array<u64, 4> request{0, 0, memory->object};
  if (memory->object != 0) call(0x40200946, request);
  if (memory->mapped_bytes != 0) munmap(memory->host, memory->mapped_bytes);
  if (memory->parent != nullptr) release(memory->parent);
  if (memory->on_end != nullptr) memory->on_end(memory, memory->on_end_argument);
  delete memory;
  return CL_SUCCESS;
}

cl_int list_platforms(cl_uint room, cl_platform_id* platforms, cl_uint* count) {
  for (cl_uint i = 0; platforms != nullptr && i < room && i < vendors.size(); ++i)
    platforms[i] = &vendors[i].platform;
  if (count != nullptr) *count = vendors.size();
  return CL_SUCCESS;
}

void* find_extension(const char* text) {
  const std::string_view name = text;
  if (name == "clIcdGetPlatformIDsKHR") return reinterpret_cast<void*>(list_platforms);
  if (name == "clGetPlatformInfo") return reinterpret_cast<void*>(platform_info);
  return name == "clGetDeviceImageInfoQCOM" ? reinterpret_cast<void*>(image_limits) : nullptr;
}

Vendor& vendor_of(cl_platform_id platform) {
  return vendors[platform == &vendors[0].platform ? 0 : 1];
}

cl_icd_dispatch make_functions() {
  const auto succeed = [](auto) { return cl_int{CL_SUCCESS}; };
  cl_icd_dispatch all{};
  all.clGetPlatformInfo = platform_info;
  all.clGetDeviceInfo = device_info;
  all.clGetMemObjectInfo = all.clGetImageInfo = memory_info;
  all.clGetExtensionFunctionAddressForPlatform = [](auto, auto name) {
    return find_extension(name);
  };
  all.clGetDeviceIDs = [](auto platform, auto, auto, auto devices, auto count) {
    if (devices != nullptr) *devices = &vendor_of(platform).device;
    if (count != nullptr) *count = 1;
    return CL_SUCCESS;
  };
  all.clCreateContext = [](auto, auto, auto devices, auto, auto, auto status) {
    return made(&vendor_of(devices[0]->platform).context, status);
  };
  all.clGetContextInfo = [](auto context, auto what, auto room, auto place, auto size) {
    const Answer answer{room, place, size};
    return what == CL_CONTEXT_NUM_DEVICES ? answer(cl_uint{1}) : answer(context->device);
  };
  all.clCreateCommandQueue = [](auto, auto, auto, auto status) { return made(&the_queue, status); };
  all.clRetainContext = all.clReleaseContext = succeed;
  all.clRetainCommandQueue = all.clReleaseCommandQueue = all.clFinish = succeed;
  all.clCreateBuffer = create_buffer;
  all.clCreateSubBuffer = create_sub_buffer;
  all.clCreateImage = create_image;
  all.clRetainMemObject = [](auto memory) { return ++memory->references, CL_SUCCESS; };
  all.clReleaseMemObject = release;
  all.clSetMemObjectDestructorCallback = [](auto memory, auto callback, auto argument) {
    memory->on_end = callback;
    memory->on_end_argument = argument;
    return CL_SUCCESS;
  };
  all.clEnqueueReadBuffer = [](auto, auto buffer, auto, auto offset, auto bytes, auto host,
                               auto...) {
    return std::memcpy(host, buffer->host + offset, bytes), CL_SUCCESS;
  };
  all.clEnqueueWriteBuffer = [](auto, auto buffer, auto, auto offset, auto bytes, auto host,
                                auto...) {
    return std::memcpy(buffer->host + offset, host, bytes), CL_SUCCESS;
  };
  all.clEnqueueReadImage = [](auto, auto image, auto, auto origin, auto region, auto, auto,
                              auto host,
                              auto...) { return copy_pixels(image, origin, region, host, false); };
  all.clEnqueueWriteImage = [](auto, auto image, auto, auto origin, auto region, auto, auto,
                               auto host,
                               auto...) { return copy_pixels(image, origin, region, host, true); };
  return all;
}

const cl_icd_dispatch* functions() {
  static const cl_icd_dispatch all = make_functions();
  return &all;
}

}  // namespace

SIMULATOR_EXPORT void* clGetExtensionFunctionAddress(const char* name) {
  return find_extension(name);
}
