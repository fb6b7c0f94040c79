#pragma once

#include <deque>
#include <functional>
#include <mutex>

#include "backends/vulkan/processor.hpp"

namespace frit::device::vulkan {

/// Destroys an object of a device.
template <class Handle>
struct Destroy {
  VkDevice device = nullptr;
  void (*function)(VkDevice, Handle, const VkAllocationCallbacks*) = nullptr;
  void operator()(Handle handle) const { function(device, handle, nullptr); }
};
template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy<Handle>>;

/// A logical device and its one queue. Submissions are numbered from 1, and each starts after the
/// one before it. It lasts as long as the process, as the first stream of every device does.
class Context {
 public:
  explicit Context(const Processor& processor);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  const Processor& processor;
  VkDevice device;
  const DeviceFunctions api;

  template <class Handle, class Info>
  Owned<Handle> create(std::string_view action,
                       VkResult (*make)(VkDevice, const Info*, const VkAllocationCallbacks*,
                                        Handle*),
                       void (*destroy)(VkDevice, Handle, const VkAllocationCallbacks*),
                       const std::type_identity_t<Info>& info) const {
    Handle handle = nullptr;
    check(make(device, &info, nullptr, &handle), action);
    return {handle, {device, destroy}};
  }

  /// The layout that every pipeline has: one push constant.
  [[nodiscard]] VkPipelineLayout layout() const { return layout_.get(); }

  std::uint64_t submit(VkCommandBuffer commands);
  void wait(std::uint64_t submission) const;
  /// Waits for all that has been submitted, and lets go of what was retired.
  void finish();
  /// Keeps an object until the submissions so far have completed.
  void retire(std::shared_ptr<void> object);
  /// Lets go of the retired objects whose submissions have completed.
  void collect();

 private:
  VkQueue queue_ = nullptr;
  Owned<VkSemaphore> timeline_;
  Owned<VkPipelineLayout> layout_;
  std::mutex mutex_;
  std::uint64_t submitted_ = 0;
  std::deque<std::pair<std::uint64_t, std::shared_ptr<void>>> retired_;
};

/// A command buffer with a pool of its own, so that any thread may record one.
class Commands {
 public:
  /// What `body` records comes after all earlier work, and its writes are visible to the host.
  Commands(const Context& context, const std::function<void(VkCommandBuffer)>& body);

  [[nodiscard]] VkCommandBuffer get() const { return buffer_; }

 private:
  Owned<VkCommandPool> pool_;
  VkCommandBuffer buffer_ = nullptr;
};

/// Puts later dispatches, or with `transfers` every later command, behind the earlier ones.
void record_barrier(const Context& context, VkCommandBuffer commands, bool transfers);
/// Submits commands that run once, and returns the number of the submission.
std::uint64_t run_once(Context& context, const std::function<void(VkCommandBuffer)>& body);

/// Points in time that commands write.
class Timestamps {
 public:
  Timestamps(const Context& context, int size);

  /// Records the time at which the commands before it end.
  void record(VkCommandBuffer commands, int index) const;
  /// The time from point `start` of `others` to point `index`. The commands must have run.
  [[nodiscard]] double seconds_since(int index, const Timestamps& others, int start) const;

 private:
  [[nodiscard]] std::uint64_t ticks(int index) const;

  const Context& context_;
  Owned<VkQueryPool> pool_;
};

}  // namespace frit::device::vulkan
