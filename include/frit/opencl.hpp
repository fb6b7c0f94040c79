#pragma once

#include <frit/blob.hpp>

// As <CL/cl.h> declares them.
using cl_context = struct _cl_context*;
using cl_command_queue = struct _cl_command_queue*;
using cl_mem = struct _cl_mem*;

/// Sharing queues and memory with an application that uses OpenCL itself. A cl_event is shared
/// through frit::Event.
namespace frit::opencl {

/// A device whose work runs on the caller's in-order queue, in its context. Both are retained.
Device adopt(cl_command_queue queue);
/// These stay the device's.
cl_context context_of(const Device& device);
cl_command_queue queue_of(const Device& device);

/// Wraps a buffer or a sub-buffer of the device's context with no copy, as from_blob wraps a
/// pointer. The buffer is retained, so the caller may release it at once.
Tensor from_buffer(cl_mem buffer, const Shape& shape, DType dtype, const Device& device,
                   BlobOptions options = {});
/// Likewise for an RGBA image of f16 or f32, which has the shape [height, width, 4]. The options
/// can have no strides and no offset.
Tensor from_image(cl_mem image, const Device& device, BlobOptions options = {});
/// A new image of zeros, wrapped. Where the driver has images over buffers it is one, with rows at
/// least `pitch` bytes apart; elsewhere the driver lays it out.
Tensor zero_image(std::int64_t height, std::int64_t width, DType dtype, const Device& device,
                  std::int64_t pitch = 0);

struct BufferPlace {
  cl_mem buffer = nullptr;
  std::int64_t offset = 0;  ///< in bytes; 0 unless the tensor is wrapped
};

/// Evaluates a tensor and gives its memory, on the terms of Tensor::data. It is not retained.
BufferPlace buffer_of(const Tensor& tensor);
/// The image that a tensor wraps. It is not retained.
cl_mem image_of(const Tensor& tensor);

}  // namespace frit::opencl
