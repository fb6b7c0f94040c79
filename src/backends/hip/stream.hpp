#pragma once

#include "backends/hip/runtime.hpp"
#include "device/device.hpp"

namespace frit::device::hip {

/// A stream of one GPU. Memory, modules and recordings keep it alive.
class Stream {
 public:
  /// Uses the caller's stream if one is given, and else makes a stream.
  Stream(int device, std::optional<StreamHandle> handle);

  /// Makes the GPU current on this thread, and restores the one before.
  class Scope {
   public:
    explicit Scope(const Stream& stream);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    int previous_ = 0, current_;
  };

  [[nodiscard]] StreamHandle get() const { return handle_.get(); }
  void wait() const;
  /// Waits for the stream without throwing, as a destructor must. The next call reports a failure.
  void try_wait() const;

 private:
  int device_;
  Owned<StreamHandle> handle_;
};

class StreamEvent final : public Event {
 public:
  /// Marks the work queued so far.
  explicit StreamEvent(const Stream& stream);
  /// Refers to the caller's event.
  explicit StreamEvent(EventHandle handle);

  void wait() override;
  double seconds_since(Event& start) override;
  [[nodiscard]] void* native() const override { return handle_.get(); }

 private:
  Owned<EventHandle> handle_;
};

}  // namespace frit::device::hip
