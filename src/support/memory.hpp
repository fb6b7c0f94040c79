#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace frit {

/// Uninitialised host memory, aligned to 64 bytes. Throws OutOfMemory.
std::shared_ptr<std::byte> allocate_host(std::int64_t bytes);

/// Gives the heap's free pages back to the system.
void release_free_memory();

}  // namespace frit
