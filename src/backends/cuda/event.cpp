#include "backends/cuda/event.hpp"

#include "support/error.hpp"

namespace frit::device::cuda {

GpuEvent::GpuEvent(std::shared_ptr<const Context> context)
    : context_(std::move(context)), handle_(nullptr, driver().event_destroy) {
  const Driver& api = driver();
  const Context::Scope scope(*context_);
  EventHandle handle = nullptr;
  api.check(api.event_create(&handle, event_sleeps_to_wait), "create an event");
  handle_.reset(handle);
  api.check(api.event_record(handle, context_->stream()), "record an event");
}

GpuEvent::GpuEvent(std::shared_ptr<const Context> context, EventHandle handle)
    : context_(std::move(context)), handle_(handle, [](EventHandle) { return success; }) {}

void GpuEvent::wait() {
  const Context::Scope scope(*context_);
  driver().check(driver().event_wait(handle_.get()), "wait for an event");
}

double GpuEvent::seconds_since(Event& start) {
  auto* first = dynamic_cast<GpuEvent*>(&start);
  if (first == nullptr) refuse("the two events are from different kinds of device");
  first->wait();
  wait();
  const Context::Scope scope(*context_);
  float milliseconds = 0;
  driver().check(driver().event_milliseconds(&milliseconds, first->handle_.get(), handle_.get()),
                 "time two events");
  return milliseconds * 1e-3;
}

}  // namespace frit::device::cuda
