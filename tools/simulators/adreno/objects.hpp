#pragma once

#include <cstdlib>
#include <vector>

#include "common/address_space.hpp"

/// The memory that the kernel has mapped on the GPU for this process.
namespace simulator::adreno {

struct Object : Region {
  ~Object() override { std::free(stamps); }

  u32 id = 0, flags = 0;
  u64 host_address = 0;
  u32* stamps = nullptr;  ///< the Bus's, allocated on first use
};

/// Each of these fails as the ioctl does.
std::shared_ptr<Object> allocate_object(u64 bytes, u32 flags);
std::shared_ptr<Object> import_dma_buf(int descriptor, u32 flags);
std::shared_ptr<Object> import_host_memory(u64 address, u64 bytes, u32 flags);
std::shared_ptr<Object> object_with_id(u32 id);
void free_object(Object& object);

/// Null where nothing is mapped.
std::shared_ptr<Object> object_at(u64 address);
std::vector<std::shared_ptr<Object>> all_objects();

/// FRIT_SIMULATOR_KERNEL: 4.4, 4.9, 4.19 or 5.10.
std::string kernel_version();

}  // namespace simulator::adreno
