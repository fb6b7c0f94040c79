#include "api/access.hpp"
#include "compiler/registry.hpp"
#include "runtime/stream.hpp"
#include "runtime/trace.hpp"
#include "support/environment.hpp"
#include "support/error.hpp"

namespace frit {

using api::Access;

const std::shared_ptr<runtime::Stream>& Access::stream(const Device& device) {
  if (!device.stream_) refuse("the Device was moved from");
  return device.stream_;
}

const std::shared_ptr<device::Device>& Access::backend(const Device& device) {
  return stream(device)->device;
}

Device Access::wrap(std::shared_ptr<device::Device> backend) {
  return wrap(std::make_shared<runtime::Stream>(std::move(backend)));
}

Device::Device() : Device("") {}

Device::Device(std::string_view name, int threads) {
  if (threads < 0) refuse("the number of threads must not be negative, but is {}", threads);
  const std::shared_ptr<device::Device> backend = device::open(name, threads);
  // Never destroyed, since a GPU driver may be gone by the time that static destructors run.
  static auto& streams = *new std::map<const device::Device*, std::shared_ptr<runtime::Stream>>();
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  std::shared_ptr<runtime::Stream>& stream = streams[backend.get()];
  if (!stream) stream = std::make_shared<runtime::Stream>(backend);
  stream_ = stream;
  is_named_ = !name.empty() || !read_environment().device.empty();
}

std::string Device::name() const { return Access::backend(*this)->name(); }
std::string Device::description() const { return Access::backend(*this)->description(); }
void Device::wait() const { Access::backend(*this)->wait(); }

Device Device::new_stream() const {
  return Access::wrap(Access::backend(*this)->on_stream(std::nullopt));
}

Device Device::on_stream(void* native) const {
  return Access::wrap(Access::backend(*this)->on_stream(native));
}

void* Device::native_stream() const { return Access::backend(*this)->stream(); }

void Device::wait_for(const Event& event) const {
  runtime::Trace::forbid("wait for an event");
  Access::backend(*this)->wait_for(event.get());
}

void Device::watch_packets(const std::function<void(std::string_view)>& watcher) const {
  if (!Access::backend(*this)->watch_packets(watcher))
    refuse("frit writes no packets for {}; it does for amd and adreno", name());
}

Event::Event(const Device& device) {
  runtime::Trace::forbid("record an event");
  event_ = Access::backend(device)->event(nullptr);
}

Event::Event(const Device& device, void* native) {
  if (native == nullptr) refuse("Event: the driver's event is a null pointer");
  event_ = Access::backend(device)->event(native);
}

device::Event& Event::get() const {
  if (!event_) refuse("the Event was moved from");
  return *event_;
}

void Event::wait() const { get().wait(); }
double Event::seconds_since(const Event& start) const { return get().seconds_since(start.get()); }
void* Event::native() const { return get().native(); }

std::vector<DeviceStatus> devices() {
  std::vector<DeviceStatus> result;
  for (const device::Status& status : device::list_devices())
    result.push_back({status.name, status.available, status.reason});
  return result;
}

}  // namespace frit
