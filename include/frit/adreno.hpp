#pragma once

#include <frit/opencl.hpp>

/// Images on the device `adreno`, and memory that it shares with Qualcomm's OpenCL driver. Plain
/// buffers need only from_blob, which takes an address of the GPU's or of the host's, and
/// from_dma_buf.
///
/// The two drivers have separate queues: call clFinish before frit uses what OpenCL wrote, and
/// Device::wait before OpenCL uses what frit wrote.
namespace frit::adreno {

/// An RGBA image with its rows in order. As a tensor it has the shape [height, width, 4].
struct ImageLayout {
  std::int64_t height = 0, width = 0;  ///< in pixels, up to 16,384
  DType dtype = f16;                   ///< or f32
  std::int64_t pitch = 0;              ///< bytes from row to row; 0 for rows with no gaps
};

/// Wraps an image as from_blob wraps a buffer. Its first pixel and its pitch must be multiples of
/// 64 bytes. The options can have no strides.
Tensor from_image(void* pointer, const ImageLayout& layout, const Device& device,
                  BlobOptions options = {});
/// Likewise in a dma-buf, on the terms of from_dma_buf.
Tensor from_dma_buf_image(int descriptor, const ImageLayout& layout, const Device& device,
                          BlobOptions options = {});

/// The same zeroed memory, as each driver knows it.
struct Shared {
  Tensor tensor;            ///< wrapped, so `assign` writes through
  cl_mem memory = nullptr;  ///< valid while the tensor is; retain it to keep it longer
};

/// Allocates a dma-buf, and gives it to both drivers by their documented means.
Shared shared_buffer(cl_context context, const Shape& shape, DType dtype, const Device& device);
/// Likewise for an image, with the pitch that OpenCL asks for.
Shared shared_image(cl_context context, std::int64_t height, std::int64_t width, DType dtype,
                    const Device& device);

/// Wraps a buffer that OpenCL allocated, by reading its address out of the driver's private record.
/// Qualcomm does not document that record. frit checks the vendor, and that the kernel has enough
/// memory at the address, which is not proof. The buffer is retained.
Tensor from_undocumented_buffer(cl_mem buffer, const Shape& shape, DType dtype,
                                const Device& device, BlobOptions options = {});
/// Likewise for an RGBA image of f16 or f32. The options can have no strides and no offset.
Tensor from_undocumented_image(cl_mem image, const Device& device, BlobOptions options = {});

}  // namespace frit::adreno
