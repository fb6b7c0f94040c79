#pragma once

#include <array>

#include "adreno/objects.hpp"

namespace simulator::adreno {

/// The GPU's way to memory during one submission. It runs work in order, and rejects each access
/// whose result on hardware would depend on timing or on what a cache still holds. To that end each
/// dispatch and copy has a number, and each byte is stamped with its last writer and reader.
class Bus {
 public:
  Bus();

  /// Packets, code and descriptors, which only the host writes.
  const std::byte* fetch(u64 address, u64 bytes);

  void start_dispatch();
  const std::byte* load(u64 address, u32 bytes);
  const std::byte* sample(u64 address, u32 bytes);
  std::byte* store(u64 address, u32 bytes);

  /// The command processor's own, which pass by the caches.
  const std::byte* read_directly(u64 address, u64 bytes);
  std::byte* write_directly(u64 address, u64 bytes);

  void flush() { flushed_ = now_; }
  void invalidate();
  void wait_for_idle() { idle_ = now_; }
  void wait_for_writes() { unfinished_write_ = 0; }
  void wait_for_front() { front_ = idle_; }
  [[nodiscard]] bool is_idle() const { return idle_ >= last_dispatch_; }
  /// The submission ends, and the host may look at the results.
  void finish() const;

 private:
  struct Place {
    std::byte* data;
    u32 *writers, *readers;
  };

  Object& find(u64 address, u64 bytes);
  Place locate(u64 address, u64 bytes, bool writes);
  const std::byte* read(u64 address, u32 bytes, bool samples);

  std::array<std::shared_ptr<Object>, 8> recent_;
  std::size_t oldest_ = 0;

  u32& now_;
  u32 start_ = now_;  ///< all of the following are numbers up to which something holds
  u32 idle_ = now_, flushed_ = now_, invalidated_ = now_, last_dispatch_ = 0, last_store_ = 0;
  u32 front_ = 0;  ///< the command processor runs ahead of a wait for idle, until it waits for that
  u32 unfinished_write_ = 0;
  bool has_invalidated_ = false;
};

}  // namespace simulator::adreno
