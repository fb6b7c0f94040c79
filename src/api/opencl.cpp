#include <frit/opencl.hpp>

#include "api/access.hpp"
#include "api/blob.hpp"
#include "backends/opencl/context.hpp"
#include "backends/opencl/opencl_device.hpp"
#include "ir/loop.hpp"
#include "support/error.hpp"

namespace frit::opencl {
namespace {

using api::Access;
using device::opencl::driver;
using device::opencl::query;

device::opencl::Context& own_context(const Device& device) {
  return device::opencl::context_of(*Access::backend(device));
}

/// The tensor also keeps `memory`, which may hold more than the device's own import does.
Tensor wrap(cl_mem object, const device::Memory& memory, const Shape& shape, DType dtype,
            const Device& device, BlobOptions options) {
  const auto flags = query<cl_mem_flags>(driver().GetMemObjectInfo, object, CL_MEM_FLAGS);
  Tensor tensor = (flags & CL_MEM_READ_ONLY) != 0
                      ? from_blob(static_cast<const void*>(memory.get()), shape, dtype, device,
                                  std::move(options))
                      : from_blob(memory.get(), shape, dtype, device, std::move(options));
  device::Memory& own = Access::handle(tensor)->share()->memory;
  own = {own.get(), [imported = own, memory](std::byte*) {}};
  return tensor;
}

}  // namespace

Device adopt(cl_command_queue queue) { return Access::wrap(device::opencl::adopt(queue)); }

cl_context context_of(const Device& device) { return own_context(device).handle(); }

cl_command_queue queue_of(const Device& device) {
  own_context(device);
  return static_cast<cl_command_queue>(device.native_stream());
}

Tensor from_buffer(cl_mem buffer, const Shape& shape, DType dtype, const Device& device,
                   BlobOptions options) {
  const device::Memory memory = own_context(device).wrap_buffer(buffer);
  // The device checks the bounds of the whole buffer, and knows nothing of a sub-buffer's.
  const auto bytes = query<std::size_t>(driver().GetMemObjectInfo, buffer, CL_MEM_SIZE);
  api::require_within("from_buffer", shape, dtype, options, static_cast<int64_t>(bytes));
  return wrap(buffer, memory, shape, dtype, device, std::move(options));
}

Tensor from_image(cl_mem image, const Device& device, BlobOptions options) {
  if (!options.strides.empty() || options.offset != 0)
    refuse("from_image: an image takes no strides and no offset; slice the tensor");
  const auto [memory, shape, pitch] = own_context(device).wrap_image(image);
  // Over a buffer, generated kernels use that, and so can change the pixels in place.
  if (pitch > 0)
    options.strides = {pitch / static_cast<int64_t>(size_of(shape.dtype)), ir::pixel_lanes, 1};
  Tensor tensor = wrap(image, memory, {shape.height, shape.width, ir::pixel_lanes}, shape.dtype,
                       device, std::move(options));
  Access::handle(tensor)->share()->image = pitch == 0;
  return tensor;
}

Tensor zero_image(int64_t height, int64_t width, DType dtype, const Device& device, int64_t pitch) {
  Tensor tensor = from_image(
      own_context(device).create_pitched_image({width, height, dtype}, pitch).image.get(), device);
  const runtime::Share storage = Access::handle(tensor)->share();
  Access::backend(device)->upload(
      storage->memory.get(), std::string(storage->extent.end, '\0').data(), storage->extent.end);
  return tensor;
}

BufferPlace buffer_of(const Tensor& tensor) {
  const device::opencl::Place place = own_context(tensor.device()).locate(tensor.data());
  if (place.allocation->image) refuse("buffer_of: the tensor is an image that lies over no buffer");
  place.allocation->is_shared = true;
  return {place.allocation->memory.get(), place.offset};
}

cl_mem image_of(const Tensor& tensor) {
  const device::opencl::Context& context = own_context(tensor.device());
  cl_mem image = context.image_at(context.locate(tensor.data()));
  if (image == nullptr)
    refuse("image_of: the tensor is no image; assign it to one from zero_image");
  return image;
}

}  // namespace frit::opencl
