#pragma once

#include <frit/blob.hpp>

/// Memory that a `vulkan` device shares with other code. from_blob takes the host's, and
/// from_dma_buf a dma-buf.
namespace frit::vulkan {

/// Memory that the same Vulkan driver exported as an opaque file descriptor.
struct Descriptor {
  int fd = -1;                    ///< it stays the caller's, who may close it at once
  std::int64_t bytes = 0;         ///< of the whole allocation
  std::uint32_t memory_type = 0;  ///< the exporter's memoryTypeIndex
};

/// Wraps the memory with no copy, as from_blob wraps a pointer. Import a descriptor once: frit
/// cannot tell that two imports overlap. For more views, give Tensor::data to from_blob.
Tensor from_descriptor(const Descriptor& descriptor, const Shape& shape, DType dtype,
                       const Device& device, BlobOptions options = {});

}  // namespace frit::vulkan
