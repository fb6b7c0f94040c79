#pragma once

#include <cstddef>
#include <cstdint>
#include <frit/device.hpp>
#include <memory>

/// Plain device memory, for a host program that keeps its own arrays. from_blob wraps it.
namespace frit {

/// Uninitialised memory. It is for work on the device's queue, and for any once that is waited for.
std::shared_ptr<std::byte> allocate_bytes(const Device& device, std::size_t bytes);

enum class Transfer : std::uint8_t { to_device, to_host, within_device };

/// Copies after the work that is queued, and returns when the copy is complete.
void copy_bytes(const Device& device, void* to, const void* from, std::size_t bytes,
                Transfer transfer);

}  // namespace frit
