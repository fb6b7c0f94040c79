#pragma once

#include <algorithm>
#include <cstring>

#include "amd/gpu.hpp"

namespace simulator::amd {

/// The way by which an access reaches L2. Each of the first three has a cache that keeps stale
/// lines until a packet invalidates it.
enum class Path : u8 { vector, scalar, instruction, dma };
constexpr int near_caches = 3;

/// The dispatches of one queue, or its DMA transfers, numbered from 1.
struct Timeline {
  std::atomic<u64> started = 0;
  std::atomic<u64> drained = 0;    ///< its own queue has waited for these
  std::atomic<u64> published = 0;  ///< a signal has told others that these have ended
  /// These had ended when each cache was last invalidated.
  std::array<std::atomic<u64>, near_caches> visible{};
  std::atomic<bool> is_taken = false;
};

/// One queue's access to memory. Operations run here one after another and memory has no caches, so
/// this finds the accesses that hardware could reorder or serve stale.
class Port {
 public:
  Port();
  ~Port();
  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;

  void begin_dispatch();
  /// Transfers with no wait between them count as one.
  void begin_transfer();
  void drain_dispatches();
  void drain_transfers();
  [[nodiscard]] bool has_transfers_in_flight() const;
  /// A signal goes out, after which others may use the results and the host may write.
  void publish();
  void invalidate(Path path);
  void invalidate_l2() { host_wrote_[static_cast<int>(Path::dma)] = false; }
  void write_back_l2() { has_dirty_lines_ = false; }
  [[nodiscard]] bool has_dirty_lines() const { return has_dirty_lines_; }
  /// For ROCm, which knows when it has not written what it shares.
  void trust_the_host() { trusts_host_ = true; }

  /// Bytes for the current operation, within one buffer.
  std::byte* access(u64 address, u64 bytes, Path path, bool writes) {
    Buffer* buffer = recent_[0].get();
    if (buffer == nullptr || !buffer->holds(address, bytes) ||
        !buffer->is_mapped.load(std::memory_order_relaxed)) {
      buffer = &find(address, bytes);
    }
    const u64 offset = address - buffer->address;
    Line* lines = reinterpret_cast<Line*>(buffer->lines->get());
    const u64 reader = operation_ | static_cast<u64>(path);
    for (u64 first = offset, end = offset + bytes; first < end; first = (first | 63) + 1) {
      Line& line = lines[first >> Line::shift];
      const u64 mask = ~u64{0} >> (64 - std::min<u64>(end - first, 64)) << first % 64;
      if (writes ? line.written == operation_ : line.read == reader) {
        (writes ? line.written_bytes : line.read_bytes) |= mask;
      } else {
        check(*buffer, line, mask, address, path, writes);
      }
    }
    return buffer->storage->get() + offset;
  }

  /// For the command processor's own accesses, which pass by the caches.
  std::byte* direct(u64 address, u64 bytes, bool writes = false, bool executes = false);
  template <class Value>
  std::atomic_ref<Value> at(u64 address, bool writes = false) {
    if (address % sizeof(Value) != 0) reject("the address {:#x} is not aligned", address);
    return std::atomic_ref(*reinterpret_cast<Value*>(direct(address, sizeof(Value), writes)));
  }
  /// Lets go of buffers, so that freeing them returns their memory.
  void forget() { recent_ = {}; }

 private:
  Buffer& find(u64 address, u64 bytes);
  void check(const Buffer& buffer, Line& line, u64 mask, u64 address, Path path, bool writes);
  [[nodiscard]] bool has_ended(u64 operation) const;
  void begin(int timeline);

  int dispatches_, transfers_;  ///< timelines
  u64 operation_ = 0;           ///< its timeline, its number, and two bits for a path
  std::array<std::shared_ptr<Buffer>, 8> recent_;
  std::array<bool, near_caches + 1> host_wrote_{true, true, true, true};  ///< the last is for L2
  bool has_dirty_lines_ = false, trusts_host_ = false;
};

}  // namespace simulator::amd
