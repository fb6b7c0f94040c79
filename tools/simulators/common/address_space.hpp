#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "common/preload.hpp"

namespace simulator {

constexpr u64 page_bytes = 4096;
constexpr u64 round_up(u64 value, u64 multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

/// Memory that stands for the hardware's. The process maps the same pages through the driver.
class Storage {
 public:
  /// Fresh pages of zeros.
  explicit Storage(u64 bytes);
  /// The pages of a file, such as a dma-buf.
  Storage(u64 bytes, Pages pages);
  /// The process's own memory.
  Storage(u64 bytes, std::byte* host) : bytes_(bytes), host_(host) {}
  ~Storage();
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;

  [[nodiscard]] u64 bytes() const { return bytes_; }
  [[nodiscard]] std::byte* get() const { return host_; }
  /// Only fresh pages can be mapped again.
  [[nodiscard]] Pages pages() const { return pages_; }

 private:
  u64 bytes_;
  Pages pages_{-1, 0};
  std::byte* host_;
  bool is_mapped_ = false;
};

/// A dma-buf is stood for by a memfd whose name starts with "dmabuf". Gives its size, or fails.
u64 dma_buf_bytes(int descriptor);

/// Storage at a GPU address.
struct Region {
  virtual ~Region() = default;
  [[nodiscard]] bool holds(u64 first, u64 count) const {
    return first - address < bytes && count <= bytes - (first - address);
  }

  u64 address = 0, bytes = 0;
  std::shared_ptr<Storage> storage;
  bool writable = true, executable = false;
  std::atomic<bool> is_mapped = false;
};

/// Thrown by an access that the page tables refuse.
struct Fault {
  enum Cause : u8 { not_present, read_only, no_execute };
  u64 address;
  Cause cause;
};

/// A GPU's page tables.
class AddressSpace {
 public:
  /// False if another region is in the way.
  bool map(const std::shared_ptr<Region>& region);
  void unmap(Region& region);
  /// Null where nothing is mapped.
  std::shared_ptr<Region> find(u64 address);

 private:
  std::mutex mutex_;
  std::map<u64, std::shared_ptr<Region>> regions_;
};

}  // namespace simulator
