#pragma once

#include "backends/vulkan/buffer.hpp"
#include "device/address_table.hpp"
#include "device/pool.hpp"

namespace frit::device::vulkan {

/// A part of a buffer.
struct Allocation {
  const Context* context = nullptr;
  std::shared_ptr<Buffer> buffer;
  std::int64_t offset = 0;
  std::int64_t bytes = 0;
  std::int64_t address = 0;  ///< in the AddressTable; not the device's own address
};

struct Place {
  std::shared_ptr<Allocation> allocation;
  std::int64_t offset = 0;  ///< in the allocation

  [[nodiscard]] VkBuffer buffer() const { return allocation->buffer->get(); }
  [[nodiscard]] VkDeviceSize buffer_offset() const { return allocation->offset + offset; }
  [[nodiscard]] VkDeviceAddress device_address() const {
    return allocation->buffer->address() + buffer_offset();
  }
};

/// The memory of a context. Drivers allow few allocations and make them slowly, so small ones share
/// buffers and large ones are pooled. With one queue, what is dropped can be used again at once.
class Heap {
 public:
  explicit Heap(Context& context);

  Memory allocate(std::int64_t bytes);
  /// The bytes [begin, end) of the host. Those that are wrapped already keep their addresses.
  Place import_host(std::byte* begin, std::byte* end);
  Memory import_descriptor(const Descriptor& descriptor);
  /// The allocation that an address lies in, and the offset. Refuses one that is in none of this
  /// heap's memory.
  [[nodiscard]] Place locate(std::int64_t address) const;
  [[nodiscard]] Place locate(const void* address) const;

 private:
  using Part = std::pair<std::shared_ptr<Buffer>, std::int64_t>;

  /// Pages of the host, and the bytes in them that tensors have wrapped.
  struct HostImport {
    std::weak_ptr<Allocation> allocation;
    std::byte *pages, *begin, *end;
  };

  std::shared_ptr<Buffer> create_buffer(std::int64_t bytes);
  Memory allocate_whole(std::int64_t bytes);
  /// With a `size_class`, the part goes back to that list when it is dropped.
  std::shared_ptr<Allocation> track(Part part, std::int64_t bytes, std::int64_t size_class = 0);

  Context& context_;
  std::shared_ptr<Pool> pool_;
  std::mutex mutex_, import_mutex_;
  std::map<std::int64_t, std::vector<Part>> free_;
  std::vector<HostImport> imports_;
};

}  // namespace frit::device::vulkan
