#pragma once

#include "backends/cuda/context.hpp"
#include "device/device.hpp"

namespace frit::device::cuda {

class GpuEvent final : public Event {
 public:
  /// Marks the work queued so far on the context's stream.
  explicit GpuEvent(std::shared_ptr<const Context> context);
  /// Refers to the caller's event.
  GpuEvent(std::shared_ptr<const Context> context, EventHandle handle);

  void wait() override;
  double seconds_since(Event& start) override;
  [[nodiscard]] void* native() const override { return handle_.get(); }

 private:
  std::shared_ptr<const Context> context_;
  Owned<EventHandle> handle_;
};

}  // namespace frit::device::cuda
