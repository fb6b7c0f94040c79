#include <frit/vulkan.hpp>

#include "api/access.hpp"
#include "backends/vulkan/heap.hpp"
#include "backends/vulkan/vulkan_device.hpp"

namespace frit::vulkan {

Tensor from_descriptor(const Descriptor& descriptor, const Shape& shape, DType dtype,
                       const Device& device, BlobOptions options) {
  const device::Memory memory =
      device::vulkan::heap_of(*api::Access::backend(device))
          .import_descriptor({descriptor.fd, descriptor.bytes, descriptor.memory_type});
  return from_blob(memory.get(), shape, dtype, device, std::move(options));
}

}  // namespace frit::vulkan
