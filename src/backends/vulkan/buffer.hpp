#pragma once

#include <optional>

#include "backends/vulkan/context.hpp"

namespace frit::device::vulkan {

/// Memory that another API or process exported.
struct Descriptor {
  int number = -1;  ///< stays the caller's
  std::int64_t bytes = 0;
  std::optional<std::uint32_t> memory_type;  ///< of an opaque descriptor; none for a dma-buf
};

/// A buffer over the whole of a piece of memory.
class Buffer {
 public:
  enum class Home : std::uint8_t { device, host };

  /// A buffer over new memory. If its home is the host, it is mapped and coherent.
  Buffer(const Context& context, std::int64_t bytes, Home home);
  /// A buffer over whole pages of the caller's memory.
  Buffer(const Context& context, void* pages, std::int64_t bytes);
  Buffer(const Context& context, const Descriptor& descriptor);

  [[nodiscard]] VkBuffer get() const { return buffer_.get(); }
  [[nodiscard]] VkDeviceAddress address() const { return address_; }
  [[nodiscard]] std::byte* mapped() const { return static_cast<std::byte*>(mapped_); }

 private:
  VkMemoryRequirements create(const Context& context, std::int64_t bytes,
                              VkExternalMemoryHandleTypeFlags external);
  void allocate(const Context& context, VkDeviceSize bytes, std::uint32_t type, const void* import);
  void bind(const Context& context);

  Owned<VkDeviceMemory> memory_;
  Owned<VkBuffer> buffer_;
  VkDeviceAddress address_ = 0;
  void* mapped_ = nullptr;
};

constexpr VkBufferUsageFlags buffer_usage =
    VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT |
    VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
    VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT;

}  // namespace frit::device::vulkan
