#pragma once

#include <cstdint>

namespace frit::device::adreno {

/// A new dma-buf of zeros in system memory, from the kernel's DMA heap or else from ION, which the
/// host maps too.
class DmaBuf {
 public:
  explicit DmaBuf(std::int64_t bytes);
  ~DmaBuf();
  DmaBuf(const DmaBuf&) = delete;
  DmaBuf& operator=(const DmaBuf&) = delete;

  [[nodiscard]] int descriptor() const { return descriptor_; }
  [[nodiscard]] void* host() const { return host_; }
  /// Whether the CPU's caches hold what the host reads and writes.
  [[nodiscard]] bool is_cached() const { return is_cached_; }

 private:
  std::int64_t bytes_;
  int descriptor_ = -1;
  void* host_ = nullptr;
  bool is_cached_ = false;
};

}  // namespace frit::device::adreno
