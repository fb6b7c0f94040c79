#pragma once

#include "backends/adreno/queue.hpp"

namespace frit::device::adreno {

/// Copies in the order of a queue. The host reads and writes frit's own memory directly, once the
/// GPU is idle. Only the GPU is sure to reach other memory, so that passes through a buffer.
class Copier {
 public:
  explicit Copier(std::shared_ptr<Queue> queue) : queue_(std::move(queue)) {}

  void upload(std::uint64_t to, const std::byte* from, std::int64_t bytes);
  void download(std::byte* to, std::uint64_t from, std::int64_t bytes);
  void copy(std::uint64_t to, std::uint64_t from, std::int64_t bytes);

 private:
  /// Calls `action` for each piece of a range, with the words around it in the staging buffer.
  template <class Action>
  void through_staging(std::uint64_t address, std::int64_t bytes, bool writes_back,
                       const Action& action);
  std::uint64_t queue_copy(std::uint64_t to, std::uint64_t from, std::int64_t bytes);

  std::shared_ptr<Queue> queue_;
  std::mutex mutex_;
  std::shared_ptr<Buffer> staging_;
};

}  // namespace frit::device::adreno
