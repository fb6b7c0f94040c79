#include "device/device.hpp"

#include <frit/device.hpp>

#include "support/error.hpp"

namespace frit {

Device::Device() : Device("") {}

Device::Device(std::string_view name, int threads) {
  if (threads < 0) refuse("the number of threads must not be negative, but is {}", threads);
  backend_ = device::open(name, threads);
}

std::string Device::name() const { return backend_->name(); }
std::string Device::description() const { return backend_->description(); }
void Device::wait() const { backend_->wait(); }

std::vector<DeviceStatus> devices() {
  std::vector<DeviceStatus> result;
  for (const device::Status& status : device::list_devices()) {
    result.push_back({status.name, status.available, status.reason});
  }
  return result;
}

}  // namespace frit
