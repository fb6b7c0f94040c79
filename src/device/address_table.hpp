#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>

#include "support/integer.hpp"

namespace frit::device {

/// Gives addresses to memory that a driver knows only by handles. They lie above every host
/// address, and none is used twice, so an address that has not changed still means the same memory.
template <class Allocation>
class AddressTable {
 public:
  struct Place {
    std::shared_ptr<Allocation> allocation;  ///< null if the address is in none that still exists
    int64_t offset = 0;
  };

  static bool is_address(const void* pointer) {
    return reinterpret_cast<std::intptr_t>(pointer) >= first_address;
  }
  static std::byte* pointer_to(int64_t address) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it is never followed
    return reinterpret_cast<std::byte*>(address);
  }

  /// Gives an allocation an address, which is `skew` past a multiple of 4096. The table does not
  /// keep the allocation alive.
  int64_t add(const std::shared_ptr<Allocation>& allocation, int64_t bytes, int64_t skew = 0) {
    const std::lock_guard lock(mutex_);
    if (entries_.size() >= next_sweep_) {
      std::erase_if(entries_, [](const auto& entry) { return entry.second.allocation.expired(); });
      next_sweep_ = 2 * entries_.size() + least_sweep;
    }
    const int64_t address = next_ + skew;
    next_ = round_up(address + bytes + 1, page);
    entries_[address] = {allocation, bytes};
    return address;
  }

  /// The allocation that an address lies in, and the offset. Its end counts as a part of it.
  Place find(int64_t address) const {
    const std::lock_guard lock(mutex_);
    auto entry = entries_.upper_bound(address);
    if (entry == entries_.begin()) return {};
    --entry;
    if (address - entry->first > entry->second.bytes) return {};
    return {entry->second.allocation.lock(), address - entry->first};
  }
  Place find(const void* pointer) const { return find(reinterpret_cast<std::intptr_t>(pointer)); }

 private:
  static constexpr int64_t first_address = int64_t{1} << 60;
  static constexpr int64_t page = 4096;
  static constexpr std::size_t least_sweep = 64;

  struct Entry {
    std::weak_ptr<Allocation> allocation;
    int64_t bytes = 0;
  };

  mutable std::mutex mutex_;
  std::map<int64_t, Entry> entries_;
  int64_t next_ = first_address;
  std::size_t next_sweep_ = least_sweep;
};

}  // namespace frit::device
