#pragma once

#include <algorithm>

#include "device/device.hpp"

namespace frit::runtime {

/// Memory for a tensor whose size changes from call to call. It grows as it must, and is given back
/// once it has long been far too large.
class Block {
 public:
  /// At least this many bytes, with any contents. Throws OutOfMemory.
  std::byte* reserve(device::Device& device, std::int64_t bytes) {
    constexpr std::int64_t small = std::int64_t{1} << 20;
    constexpr int patience = 256;
    idle_uses_ = capacity_ > small && bytes < capacity_ / 8 ? idle_uses_ + 1 : 0;
    if (!memory_ || bytes > capacity_ || idle_uses_ > patience) {
      *this = {};  // first, so that the old and the new need not both fit
      memory_ = device.allocate(with_room(device, bytes));
      capacity_ = with_room(device, bytes);
    }
    return memory_.get();
  }

  /// Likewise, and keeps the first `kept` bytes.
  std::byte* extend(device::Device& device, std::int64_t bytes, std::int64_t kept) {
    if (memory_ && bytes <= capacity_) return memory_.get();
    Block larger;
    larger.reserve(device, within_limit(device, bytes, 2 * kept));
    if (kept > 0) device.copy(larger.memory_.get(), memory_.get(), kept);
    *this = std::move(larger);
    return memory_.get();
  }

  [[nodiscard]] std::byte* address() const { return memory_.get(); }

  /// What to allocate for a tensor that may grow a little in each call, as a cache does.
  static std::int64_t with_room(const device::Device& device, std::int64_t bytes) {
    constexpr std::int64_t least = 256;
    return within_limit(device, bytes, bytes + bytes / 8 + least);
  }

 private:
  /// At least `needed`, and as much of `wanted` as one buffer may have.
  static std::int64_t within_limit(const device::Device& device, std::int64_t needed,
                                   std::int64_t wanted) {
    const std::int64_t limit = device.target().largest_buffer;
    return std::max(needed, limit > 0 ? std::min(wanted, limit) : wanted);
  }

  device::Memory memory_;
  std::int64_t capacity_ = 0;
  int idle_uses_ = 0;
};

}  // namespace frit::runtime
