#include "backends/adreno/qualcomm_opencl.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <vector>

#include "backends/adreno/buffer.hpp"
#include "backends/mesa/ir3_bundle.hpp"
#include "support/error.hpp"
#include "support/integer.hpp"

namespace frit::device::adreno {
namespace {

using opencl::driver;
using opencl::query;

constexpr std::uint64_t address_in_record = 0xa0;

// Of the extensions cl_qcom_ext_host_ptr, cl_qcom_ion_host_ptr and cl_qcom_dmabuf_host_ptr.
constexpr cl_mem_flags external_memory = 1U << 29;
constexpr cl_uint padding_query = 0x40a0, page_query = 0x40a1, host_uncached = 0x40a4,
                  host_write_back = 0x40a5, ion_memory = 0x40a8, dma_buf_memory = 0x411d;
struct ExternalMemory {
  cl_uint type, cache_policy;
  int descriptor;
  void* host;
};
using GetImageInfo = cl_int(cl_device_id, std::size_t, std::size_t, const cl_image_format*, cl_uint,
                            std::size_t, void*, std::size_t*);

/// Functions that the device opencl does without.
struct MoreFunctions {
  MoreFunctions() {
    driver().library.bind(GetContextInfo, "clGetContextInfo");
    driver().library.bind(SetDestructor, "clSetMemObjectDestructorCallback");
    driver().library.bind(FindExtension, "clGetExtensionFunctionAddressForPlatform");
  }
  decltype(&clGetContextInfo) GetContextInfo = nullptr;
  decltype(&clSetMemObjectDestructorCallback) SetDestructor = nullptr;
  decltype(&clGetExtensionFunctionAddressForPlatform) FindExtension = nullptr;
};

const MoreFunctions& more() {
  static const MoreFunctions functions;
  return functions;
}

cl_platform_id platform_of(cl_device_id device) {
  return query<cl_platform_id>(driver().GetDeviceInfo, device, CL_DEVICE_PLATFORM);
}

cl_device_id qualcomm_device(std::string_view name, cl_context context) {
  if (context == nullptr) refuse("{}: the context is null", name);
  const auto devices = query<cl_uint>(more().GetContextInfo, context, CL_CONTEXT_NUM_DEVICES);
  if (devices != 1) refuse("{}: the context has {} devices, and must have one", name, devices);
  auto* device = query<cl_device_id>(more().GetContextInfo, context, CL_CONTEXT_DEVICES);
  // Mesa's driver gives the same GPU the same vendor, so it is the platform's that tells.
  const auto vendor =
      query<std::string>(driver().GetPlatformInfo, platform_of(device), CL_PLATFORM_VENDOR);
  if (vendor != "QUALCOMM")
    refuse("{} needs Qualcomm's OpenCL driver, and this one is from {}", name, vendor);
  return device;
}

cl_uint external_type(std::string_view name, cl_device_id device) {
  const auto extensions = query<std::string>(driver().GetDeviceInfo, device, CL_DEVICE_EXTENSIONS);
  if (extensions.find("cl_qcom_dmabuf_host_ptr") != std::string::npos) return dma_buf_memory;
  if (extensions.find("cl_qcom_ion_host_ptr") != std::string::npos) return ion_memory;
  refuse("{}: the OpenCL driver has neither cl_qcom_dmabuf_host_ptr nor cl_qcom_ion_host_ptr",
         name);
}

/// `create` makes the object from the flags and the description of the memory.
template <class Create>
SharedObject share(std::string_view name, cl_device_id device, int64_t bytes,
                   const Create& create) {
  if (bytes > abi::most_object_bytes)
    throw OutOfMemory(fmt::format("{}: an Adreno has no room for {} bytes", name, bytes));
  const cl_uint type = external_type(name, device);
  const auto size = [&](cl_uint what) {
    return static_cast<int64_t>(query<std::size_t>(driver().GetDeviceInfo, device, what));
  };
  const auto memory = std::make_shared<DmaBuf>(
      round_up(bytes + size(padding_query), std::max(size(page_query), abi::page_bytes)));
  ExternalMemory external{type, memory->is_cached() ? host_write_back : host_uncached,
                          memory->descriptor(), memory->host()};
  opencl::Owned<cl_mem> object =
      create(CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR | external_memory, &external);
  using Holder = std::shared_ptr<DmaBuf>;
  auto holder = std::make_unique<Holder>(memory);
  opencl::check(more().SetDestructor(
                    object.get(), [](cl_mem, void* held) { delete static_cast<Holder*>(held); },
                    holder.get()),
                "tie a dma-buf to its object");
  static_cast<void>(holder.release());
  return {std::move(object), memory};
}

/// Has the kernel read the word, so that a record that is too short is no crash.
std::optional<std::uint64_t> try_read(const std::byte* place) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) fail("cannot make a pipe: {}", text_of(errno));
  std::uint64_t word = 0;
  const bool is_read = write(ends[1], place, sizeof(word)) == sizeof(word) &&
                       read(ends[0], &word, sizeof(word)) == sizeof(word);
  for (const int end : ends) close(end);
  return is_read ? std::optional(word) : std::nullopt;
}

void require_type(std::string_view name, cl_mem object, cl_mem_object_type type) {
  if (object == nullptr) refuse("{}: the cl_mem is null", name);
  if (query<cl_mem_object_type>(driver().GetMemObjectInfo, object, CL_MEM_TYPE) != type)
    refuse("{}: the cl_mem is not {}", name,
           type == CL_MEM_OBJECT_BUFFER ? "a buffer" : "a 2D image");
}

}  // namespace

SharedObject share_buffer(std::string_view name, cl_context context, int64_t bytes) {
  bytes = std::max<int64_t>(bytes, 1);
  return share(name, qualcomm_device(name, context), bytes, [&](cl_mem_flags flags, void* memory) {
    return opencl::create("make a buffer on a dma-buf", driver().CreateBuffer, context, flags,
                          static_cast<std::size_t>(bytes), memory);
  });
}

SharedObject share_image(std::string_view name, cl_context context, PitchedImage& image) {
  cl_device_id device = qualcomm_device(name, context);
  auto* get_info = reinterpret_cast<GetImageInfo*>(
      more().FindExtension(platform_of(device), "clGetDeviceImageInfoQCOM"));
  if (get_info == nullptr) refuse("{}: the OpenCL driver lacks clGetDeviceImageInfoQCOM", name);
  const cl_image_format format{
      CL_RGBA, static_cast<cl_channel_type>(image.dtype == f16 ? CL_HALF_FLOAT : CL_FLOAT)};
  cl_image_desc description{CL_MEM_OBJECT_IMAGE2D, static_cast<std::size_t>(image.width),
                            static_cast<std::size_t>(image.height)};
  description.image_row_pitch =
      query<std::size_t>(get_info, device, description.image_width, description.image_height,
                         &format, CL_IMAGE_ROW_PITCH);
  image.pitch = static_cast<int64_t>(description.image_row_pitch);
  return share(name, device, image.height * image.pitch, [&](cl_mem_flags flags, void* memory) {
    return opencl::create("make an image on a dma-buf", driver().CreateImage, context, flags,
                          &format, &description, memory);
  });
}

PitchedImage image_in(std::string_view name, cl_mem object) {
  require_type(name, object, CL_MEM_OBJECT_IMAGE2D);
  const auto format = query<cl_image_format>(driver().GetImageInfo, object, CL_IMAGE_FORMAT);
  const cl_channel_type type = format.image_channel_data_type;
  if (format.image_channel_order != CL_RGBA || (type != CL_HALF_FLOAT && type != CL_FLOAT))
    refuse("{}: the image is not RGBA of f16 or f32", name);
  const auto size = [&](cl_uint what) {
    return static_cast<int64_t>(query<std::size_t>(driver().GetImageInfo, object, what));
  };
  return {size(CL_IMAGE_HEIGHT), size(CL_IMAGE_WIDTH), size(CL_IMAGE_ROW_PITCH),
          type == CL_FLOAT ? f32 : f16};
}

std::uint64_t address_in(std::string_view name, cl_mem object, cl_mem_object_type type,
                         int64_t bytes) {
  require_type(name, object, type);
  qualcomm_device(name, query<cl_context>(driver().GetMemObjectInfo, object, CL_MEM_CONTEXT));
  // Nothing tells whether the record of a sub-buffer has its own address or its parent's.
  for (cl_mem part = object; part != nullptr;
       part = query<cl_mem>(driver().GetMemObjectInfo, part, CL_MEM_ASSOCIATED_MEMOBJECT)) {
    if (query<std::size_t>(driver().GetMemObjectInfo, part, CL_MEM_OFFSET) != 0)
      refuse("{}: the memory is a sub-buffer; wrap its parent, with an offset", name);
  }
  const std::uint64_t address =
      try_read(reinterpret_cast<const std::byte*>(object) + address_in_record).value_or(0);
  const std::optional<abi::FindObject> found = object_at(address);
  if (!found || address + bytes > found->address + found->bytes ||
      Buffer::host_view(address, 1) != nullptr) {
    refuse(
        "{}: the driver's record holds {:#x}, where it has no {} bytes on the GPU, so this release "
        "of the driver lays it out differently; use frit::adreno::shared_buffer or shared_image",
        name, address, bytes);
  }
  return address;
}

}  // namespace frit::device::adreno
