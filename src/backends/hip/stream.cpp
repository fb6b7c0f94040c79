#include "backends/hip/stream.hpp"

#include "support/error.hpp"

namespace frit::device::hip {

Stream::Stream(int device, std::optional<StreamHandle> handle)
    : device_(device),
      handle_(handle.value_or(nullptr),
              handle ? +[](StreamHandle) { return success; } : runtime().stream_destroy) {
  if (handle) return;
  const Scope scope(*this);
  runtime().check(runtime().stream_create(&handle.emplace(), stream_non_blocking),
                  "create a stream");
  handle_.reset(*handle);
}

void Stream::wait() const {
  const Scope scope(*this);
  runtime().check(runtime().stream_wait(get()), "finish the queued work");
}

void Stream::try_wait() const {
  const Scope scope(*this);
  (void)runtime().succeeded(runtime().stream_wait(get()));
}

Stream::Scope::Scope(const Stream& stream) : current_(stream.device_) {
  runtime().device_get(&previous_);
  if (previous_ != current_) runtime().device_set(current_);
}

Stream::Scope::~Scope() {
  if (previous_ != current_) runtime().device_set(previous_);
}

StreamEvent::StreamEvent(const Stream& stream) : handle_(nullptr, runtime().event_destroy) {
  const Runtime& api = runtime();
  const Stream::Scope scope(stream);
  EventHandle created = nullptr;
  api.check(api.event_create(&created, event_sleeps_to_wait), "create an event");
  handle_.reset(created);
  api.check(api.event_record(created, stream.get()), "record an event");
}

StreamEvent::StreamEvent(EventHandle handle)
    : handle_(handle, [](EventHandle) { return success; }) {}

void StreamEvent::wait() {
  runtime().check(runtime().event_wait(handle_.get()), "wait for an event");
}

double StreamEvent::seconds_since(Event& start) {
  auto* first = dynamic_cast<StreamEvent*>(&start);
  if (first == nullptr) refuse("the two events are from different kinds of device");
  first->wait();
  wait();
  float milliseconds = 0;
  runtime().check(runtime().event_milliseconds(&milliseconds, first->handle_.get(), handle_.get()),
                  "time two events");
  return milliseconds * 1e-3;
}

}  // namespace frit::device::hip
