#include "backends/vulkan/buffer.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "support/error.hpp"
#include "support/scope.hpp"

namespace frit::device::vulkan {
namespace {

constexpr VkMemoryPropertyFlags coherent =
    VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;

/// The first of the `allowed` types with the first of the `wishes` that any has.
std::uint32_t memory_type(const Context& context, std::uint32_t allowed,
                          std::initializer_list<VkMemoryPropertyFlags> wishes) {
  const VkPhysicalDeviceMemoryProperties& memory = context.processor.memory;
  for (const VkMemoryPropertyFlags wish : wishes) {
    for (std::uint32_t type = 0; type < memory.memoryTypeCount; ++type) {
      if ((allowed >> type & 1) != 0 && (memory.memoryTypes[type].propertyFlags & wish) == wish)
        return type;
    }
  }
  refuse("{} cannot reach the memory: it has no type for it", context.processor.description);
}

}  // namespace

VkMemoryRequirements Buffer::create(const Context& context, std::int64_t bytes,
                                    VkExternalMemoryHandleTypeFlags external) {
  if (bytes > context.processor.target.largest_buffer) {
    throw OutOfMemory(fmt::format("{} cannot allocate {} bytes: its largest buffer has {}",
                                  context.processor.description, bytes,
                                  context.processor.target.largest_buffer));
  }
  const VkExternalMemoryBufferCreateInfo handles{
      VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO, nullptr, external};
  buffer_ = context.create("make a buffer", context.api.CreateBuffer, context.api.DestroyBuffer,
                           {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                            .pNext = external != 0 ? &handles : nullptr,
                            .size = static_cast<VkDeviceSize>(bytes),
                            .usage = buffer_usage});
  VkMemoryRequirements needs{};
  context.api.GetBufferMemoryRequirements(context.device, get(), &needs);
  return needs;
}

void Buffer::allocate(const Context& context, VkDeviceSize bytes, std::uint32_t type,
                      const void* import) {
  const VkMemoryAllocateFlagsInfo flags{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO, import,
                                        VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
  memory_ = context.create(import != nullptr ? "import memory" : "allocate memory",
                           context.api.AllocateMemory, context.api.FreeMemory,
                           {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &flags, bytes, type});
}

void Buffer::bind(const Context& context) {
  check(context.api.BindBufferMemory(context.device, get(), memory_.get(), 0), "bind memory");
  const VkBufferDeviceAddressInfo info{VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, nullptr,
                                       get()};
  address_ = context.api.GetBufferDeviceAddress(context.device, &info);
}

Buffer::Buffer(const Context& context, std::int64_t bytes, Home home) {
  const VkMemoryRequirements needs = create(context, bytes, 0);
  const std::uint32_t allowed = needs.memoryTypeBits;
  allocate(
      context, needs.size,
      home == Home::host
          ? memory_type(context, allowed, {coherent | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, coherent})
          : memory_type(context, allowed, {VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 0}),
      nullptr);
  bind(context);
  if (home == Home::host)
    check(context.api.MapMemory(context.device, memory_.get(), 0, VK_WHOLE_SIZE, 0, &mapped_),
          "map memory");
}

Buffer::Buffer(const Context& context, void* pages, std::int64_t bytes) {
  constexpr auto kind = VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT;
  VkMemoryHostPointerPropertiesEXT properties{VK_STRUCTURE_TYPE_MEMORY_HOST_POINTER_PROPERTIES_EXT};
  check(context.api.GetMemoryHostPointerPropertiesEXT(context.device, kind, pages, &properties),
        "import host memory");
  const std::uint32_t allowed =
      create(context, bytes, kind).memoryTypeBits & properties.memoryTypeBits;
  const VkImportMemoryHostPointerInfoEXT import{
      VK_STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT, nullptr, kind, pages};
  allocate(context, bytes, memory_type(context, allowed, {coherent}), &import);
  bind(context);
}

Buffer::Buffer(const Context& context, const Descriptor& descriptor) {
  const bool is_opaque = descriptor.memory_type.has_value();
  const char* extension = is_opaque ? VK_KHR_EXTERNAL_MEMORY_FD_EXTENSION_NAME
                                    : VK_EXT_EXTERNAL_MEMORY_DMA_BUF_EXTENSION_NAME;
  if (!context.processor.extensions.contains(extension))
    refuse("{} cannot import this descriptor: it lacks {}", context.processor.description,
           extension);
  if (descriptor.bytes < 1)
    refuse("the descriptor's memory cannot have {} bytes", descriptor.bytes);
  // The driver takes over a descriptor that it imports.
  int copy = fcntl(descriptor.number, F_DUPFD_CLOEXEC, 0);
  if (copy < 0) refuse("{} is not an open file descriptor", descriptor.number);
  const AtExit closing([&] {
    if (copy >= 0) close(copy);
  });
  const auto kind = is_opaque ? VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT
                              : VK_EXTERNAL_MEMORY_HANDLE_TYPE_DMA_BUF_BIT_EXT;
  VkMemoryFdPropertiesKHR properties{VK_STRUCTURE_TYPE_MEMORY_FD_PROPERTIES_KHR};
  if (const std::uint32_t type = descriptor.memory_type.value_or(0); is_opaque) {
    properties.memoryTypeBits = type < VK_MAX_MEMORY_TYPES ? 1U << type : 0;
  } else {
    check(context.api.GetMemoryFdPropertiesKHR(context.device, kind, copy, &properties),
          "import a dma-buf");
  }
  const VkMemoryRequirements needs = create(context, descriptor.bytes, kind);
  if (needs.size > static_cast<VkDeviceSize>(descriptor.bytes))
    refuse("a buffer over the descriptor's {} bytes would need {}", descriptor.bytes, needs.size);
  const VkImportMemoryFdInfoKHR import{VK_STRUCTURE_TYPE_IMPORT_MEMORY_FD_INFO_KHR, nullptr, kind,
                                       copy};
  allocate(context, descriptor.bytes,
           memory_type(context, needs.memoryTypeBits & properties.memoryTypeBits, {0}), &import);
  copy = -1;
  bind(context);
}

}  // namespace frit::device::vulkan
