#pragma once

#include <array>
#include <deque>
#include <functional>
#include <memory>
#include <utility>

#include "backends/adreno/buffer.hpp"
#include "backends/adreno/context.hpp"
#include "backends/adreno/packets.hpp"

namespace frit::device::adreno {

/// Packets in memory that the GPU can read.
struct CommandList {
  const Buffer* buffer = nullptr;
  std::size_t begin = 0, end = 0;  ///< in words
};

/// Submissions in order. Each starts with known registers and clean caches, and ends with its
/// results in memory.
class Queue {
 public:
  using Watcher = std::function<void(std::string_view)>;

  Queue();
  ~Queue();
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;

  /// Queues command lists, and returns the submission's number. The lists must stay as they are
  /// until it has ended.
  std::uint64_t submit(std::span<const CommandList> lists);
  /// Queues the packet or two that `write` adds, and returns the submission's number.
  template <class Write>
  std::uint64_t submit_packets(const Write& write) {
    const std::lock_guard lock(submitting_);
    packets_.clear();
    write(packets_);
    return submit_slot();
  }
  /// A word that nothing reads, for the packets that have to write one.
  [[nodiscard]] std::uint64_t scratch() const;

  [[nodiscard]] bool has_ended(std::uint64_t submission) const {
    return context_->has_ended(submission);
  }
  /// Throws if the submission failed, or one of another queue that it waited for.
  void wait(std::uint64_t submission);
  void wait() { wait(submitted()); }
  [[nodiscard]] std::uint64_t submitted() const { return context_->submitted(); }
  /// Puts later submissions behind one of another queue.
  void wait_for(Queue& other, std::uint64_t submission);

  /// Destroys `object` once the submissions so far have ended.
  void retire(std::shared_ptr<const void> object);
  void watch(const Watcher& watcher);

 private:
  static constexpr int slot_count = 64;

  struct Dependency {
    std::shared_ptr<Context> context;
    std::uint64_t awaited, waiter;
  };

  std::uint64_t submit_slot();
  std::uint64_t submit_locked(std::span<const CommandList> lists, const abi::Timestamp* after);
  void check_dependencies(std::uint64_t submission);
  void collect();

  Buffer memory_;
  CommandList opening_, closing_;
  std::shared_ptr<Context> context_ = std::make_shared<Context>();

  std::mutex submitting_;  ///< guards the members from `packets_` to `watcher_`
  Packets packets_;
  std::vector<abi::Commands> commands_;
  std::array<std::uint64_t, slot_count> slot_uses_{};
  int next_slot_ = 0;
  Watcher watcher_;

  std::mutex mutex_;  ///< guards `retired_` and `dependencies_`
  std::deque<std::pair<std::uint64_t, std::shared_ptr<const void>>> retired_;
  std::deque<Dependency> dependencies_;
};

/// A pointer to `object` that keeps it beyond its last owner, until the queue is done with it.
template <class Object>
std::shared_ptr<Object> retiring(std::shared_ptr<Queue> queue, std::shared_ptr<Object> object) {
  Object* pointer = object.get();
  return {pointer, [queue = std::move(queue), object = std::move(object)](Object*) mutable {
            std::exchange(queue, nullptr)->retire(std::move(object));
          }};
}

}  // namespace frit::device::adreno
