#pragma once

#include <frit/dtype.hpp>

#include "backends/adreno/dma_buf.hpp"
#include "backends/opencl/driver.hpp"

/// Memory that Qualcomm's OpenCL driver has too. `name` is the public function, for messages.
namespace frit::device::adreno {

/// An RGBA image whose rows are `pitch` bytes apart.
struct PitchedImage {
  std::int64_t height = 0, width = 0, pitch = 0;
  DType dtype = f32;
};

/// An OpenCL object over a dma-buf, which it keeps alive.
struct SharedObject {
  opencl::Owned<cl_mem> object;
  std::shared_ptr<DmaBuf> memory;
};

SharedObject share_buffer(std::string_view name, cl_context context, std::int64_t bytes);
/// Makes an OpenCL image over a new dma-buf, and sets the pitch of `image` to the one that the
/// driver asks for.
SharedObject share_image(std::string_view name, cl_context context, PitchedImage& image);

/// The layout of an OpenCL object. Refuses anything but a 2D RGBA image of f16 or f32.
PitchedImage image_in(std::string_view name, cl_mem object);
/// The GPU address in the driver's private record of an object of that type and size. Refuses
/// another vendor's driver, and an address at which the kernel has no such memory.
std::uint64_t address_in(std::string_view name, cl_mem object, cl_mem_object_type type,
                         std::int64_t bytes);

}  // namespace frit::device::adreno
