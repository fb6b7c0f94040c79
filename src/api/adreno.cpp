#include <frit/adreno.hpp>

#include "api/blob.hpp"
#include "api/operands.hpp"
#include "backends/adreno/buffer.hpp"
#include "backends/adreno/qualcomm_opencl.hpp"
#include "backends/mesa/ir3_bundle.hpp"
#include "ir/loop.hpp"
#include "support/error.hpp"

namespace frit::adreno {
namespace {

namespace driver = device::adreno;
namespace cl = device::opencl;

const Target& adreno_target(std::string_view name, const Device& device) {
  const Target& target = api::Access::backend(device)->target();
  if (target.backend != "adreno")
    refuse("adreno::{} needs the device adreno, and not {}", name, device.name());
  return target;
}

void check_size(std::string_view name, const ImageLayout& layout, const Device& device) {
  const int side = adreno_target(name, device).image_side;
  if (layout.dtype != f16 && layout.dtype != f32)
    refuse("{}: an image holds f16 or f32, and not {}", name, name_of(layout.dtype));
  if (std::min(layout.height, layout.width) < 1 || std::max(layout.height, layout.width) > side) {
    refuse("{}: an image has 1 to {} pixels on a side, and not {}x{}", name, side, layout.width,
           layout.height);
  }
}

/// Checks an image whose first pixel lies `options.offset` after `base`, and sets the strides.
Shape lay_out(std::string_view name, std::uint64_t base, const ImageLayout& layout,
              const Device& device, BlobOptions& options) {
  constexpr int alignment = ir3_bundle::image_alignment;
  check_size(name, layout, device);
  if (!options.strides.empty()) refuse("{}: an image takes a pitch, and no strides", name);
  const auto element = static_cast<int64_t>(size_of(layout.dtype));
  const int64_t row = layout.width * ir::pixel_bytes(layout.dtype);
  const int64_t pitch = layout.pitch == 0 ? row : layout.pitch;
  if (pitch < row) refuse("{}: the pitch of {} bytes is less than a row's {}", name, pitch, row);
  const std::uint64_t skew =
      (base + static_cast<std::uint64_t>(options.offset) * element) % alignment;
  if (skew != 0 || pitch % alignment != 0) {
    refuse(
        "{}: an image's address and pitch must be multiples of {} bytes, but this one starts {} "
        "bytes past one and has a pitch of {}",
        name, alignment, skew, pitch);
  }
  options.strides = {pitch / element, ir::pixel_lanes, 1};
  return {layout.height, layout.width, ir::pixel_lanes};
}

/// Has the tensor that is made with `options` hold a reference to the object.
BlobOptions retaining(cl_mem object, BlobOptions options) {
  std::shared_ptr<_cl_mem> held = cl::retain(cl::driver().RetainMemObject, object);
  options.release = [held, release = std::move(options.release)]() mutable {
    held.reset();
    if (release) release();
  };
  return options;
}

Tensor wrap_object(cl_mem object, std::uint64_t address, const Shape& shape, DType dtype,
                   const Device& device, BlobOptions options) {
  const auto flags = cl::query<cl_mem_flags>(cl::driver().GetMemObjectInfo, object, CL_MEM_FLAGS);
  options = retaining(object, std::move(options));
  void* pointer = driver::pointer_to(address);
  if ((flags & CL_MEM_READ_ONLY) == 0)
    return from_blob(pointer, shape, dtype, device, std::move(options));
  return from_blob(static_cast<const void*>(pointer), shape, dtype, device, std::move(options));
}

}  // namespace

Tensor from_image(void* pointer, const ImageLayout& layout, const Device& device,
                  BlobOptions options) {
  const Shape shape = lay_out("from_image", driver::address_of(pointer), layout, device, options);
  return from_blob(pointer, shape, layout.dtype, device, std::move(options));
}

Tensor from_dma_buf_image(int descriptor, const ImageLayout& layout, const Device& device,
                          BlobOptions options) {
  const Shape shape = lay_out("from_dma_buf_image", 0, layout, device, options);
  return from_dma_buf(descriptor, shape, layout.dtype, device, std::move(options));
}

Shared shared_buffer(cl_context context, const Shape& shape, DType dtype, const Device& device) {
  constexpr std::string_view name = "shared_buffer";
  adreno_target(name, device);
  api::checked_shape(name, shape);
  const auto [object, memory] =
      driver::share_buffer(name, context, ir::extent_of(dtype, shape, {}).end);
  return {from_dma_buf(memory->descriptor(), shape, dtype, device, retaining(object.get(), {})),
          object.get()};
}

Shared shared_image(cl_context context, int64_t height, int64_t width, DType dtype,
                    const Device& device) {
  constexpr std::string_view name = "shared_image";
  check_size(name, {height, width, dtype}, device);
  driver::PitchedImage image{height, width, 0, dtype};
  const auto [object, memory] = driver::share_image(name, context, image);
  return {from_dma_buf_image(memory->descriptor(), {height, width, dtype, image.pitch}, device,
                             retaining(object.get(), {})),
          object.get()};
}

Tensor from_undocumented_buffer(cl_mem buffer, const Shape& shape, DType dtype,
                                const Device& device, BlobOptions options) {
  constexpr std::string_view name = "from_undocumented_buffer";
  adreno_target(name, device);
  if (buffer == nullptr) refuse("{}: the cl_mem is null", name);
  const auto bytes = static_cast<int64_t>(
      cl::query<std::size_t>(cl::driver().GetMemObjectInfo, buffer, CL_MEM_SIZE));
  const std::uint64_t address = driver::address_in(name, buffer, CL_MEM_OBJECT_BUFFER, bytes);
  api::require_within(name, shape, dtype, options, bytes);
  return wrap_object(buffer, address, shape, dtype, device, std::move(options));
}

Tensor from_undocumented_image(cl_mem image, const Device& device, BlobOptions options) {
  constexpr std::string_view name = "from_undocumented_image";
  adreno_target(name, device);
  if (options.offset != 0) refuse("{}: an image takes no offset; slice the tensor", name);
  const auto [height, width, pitch, dtype] = driver::image_in(name, image);
  const std::uint64_t address = driver::address_in(
      name, image, CL_MEM_OBJECT_IMAGE2D, (height - 1) * pitch + width * ir::pixel_bytes(dtype));
  const Shape shape = lay_out(name, address, {height, width, dtype, pitch}, device, options);
  return wrap_object(image, address, shape, dtype, device, std::move(options));
}

}  // namespace frit::adreno
