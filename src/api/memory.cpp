#include <frit/memory.hpp>
#include <limits>
#include <utility>

#include "api/access.hpp"
#include "runtime/trace.hpp"
#include "support/error.hpp"

namespace frit {

std::shared_ptr<std::byte> allocate_bytes(const Device& device, std::size_t bytes) {
  if (std::cmp_greater(bytes, std::numeric_limits<int64_t>::max() / 2))
    throw OutOfMemory(fmt::format("{} has no room for {} bytes", device.name(), bytes));
  return api::Access::backend(device)->allocate(static_cast<int64_t>(bytes));
}

void copy_bytes(const Device& device, void* to, const void* from, std::size_t bytes,
                Transfer transfer) {
  runtime::Trace::forbid("copy bytes");
  if (bytes == 0) return;
  if (to == nullptr || from == nullptr) refuse("copy_bytes: a pointer is null");
  device::Device& backend = *api::Access::backend(device);
  auto* target = static_cast<std::byte*>(to);
  const auto* source = static_cast<const std::byte*>(from);
  const auto size = static_cast<int64_t>(bytes);
  switch (transfer) {
    case Transfer::to_device: backend.upload(target, source, size); break;
    case Transfer::to_host: backend.download(target, source, size); break;
    case Transfer::within_device: backend.copy(target, source, size); break;
  }
  backend.wait();
}

}  // namespace frit
