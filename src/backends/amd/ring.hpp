#pragma once

#include <optional>

#include "backends/amd/buffer.hpp"
#include "backends/amd/packets.hpp"

namespace frit::device::amd {

/// A user-mode compute queue of the kernel, and the memory that it needs. One thread writes to it
/// at a time.
class Ring {
 public:
  /// Plans live in indirect buffers, so this holds hundreds of submissions.
  static constexpr std::size_t capacity = 16384;

  explicit Ring(Card& card);

  /// Whether the GPU has fetched enough for that many more words.
  [[nodiscard]] bool has_room(std::size_t words) const;
  /// Appends packets, for which there must be room, and rings the doorbell.
  void push(Words words);
  /// Takes the queue off the GPU, which ends its waves. False if the kernel failed to; it then
  /// resets the GPU. Nothing may be pushed afterwards.
  bool stop() { return handle_.destroy(); }

 private:
  struct Handle {
    ~Handle() { destroy(); }
    bool destroy();
    std::optional<std::uint32_t> id;
  };

  // The kernel wants each of these in a mapping of its own, of exactly its size.
  Buffer words_, read_pointer_, write_pointer_, end_of_pipe_, context_save_;
  Handle handle_;
  volatile std::uint64_t* doorbell_ = nullptr;
  std::uint64_t written_ = 0;  ///< never wraps, unlike the read pointer
};

}  // namespace frit::device::amd
