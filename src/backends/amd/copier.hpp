#pragma once

#include "backends/amd/queue.hpp"

namespace frit::device::amd {

/// Copies by the command processor's DMA. The host's data passes through two staging buffers, so
/// that the host fills one while the GPU reads the other.
class Copier {
 public:
  explicit Copier(std::shared_ptr<Queue> queue);
  ~Copier();

  /// Copies within the GPU's memory, and returns the number of the last submission for that.
  std::uint64_t copy(const std::byte* to, const std::byte* from, std::int64_t bytes);
  void upload(std::byte* to, const std::byte* from, std::int64_t bytes);
  void download(std::byte* to, const std::byte* from, std::int64_t bytes);

 private:
  struct StagingBuffer {
    std::shared_ptr<Buffer> buffer;
    std::int64_t used = 0;
    std::uint64_t last_use = 0;
  };

  std::shared_ptr<Queue> queue_;
  std::mutex mutex_;
  std::array<StagingBuffer, 2> staging_;
  int current_ = 0;
};

}  // namespace frit::device::amd
