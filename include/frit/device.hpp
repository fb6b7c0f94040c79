#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace frit {

namespace api {
struct Access;
}
namespace device {
class Device;
}

/// A processor and its memory. Copies refer to the same device, and any thread may use one.
class Device {
 public:
  /// The device named by FRIT_DEVICE, or else the best one present.
  Device();
  /// "cpu", "cuda", "cuda:1" or "reference". A device that is absent is an InputError.
  /// `threads` is for the CPU, where 0 means FRIT_THREADS or else every allowed core.
  explicit Device(std::string_view name, int threads = 0);

  [[nodiscard]] std::string name() const;
  [[nodiscard]] std::string description() const;
  /// Returns once all queued work has completed.
  void wait() const;

  friend bool operator==(const Device&, const Device&) = default;

 private:
  friend struct api::Access;
  std::shared_ptr<device::Device> backend_;
};

struct DeviceStatus {
  std::string name;
  bool available = false;
  std::string reason;  ///< the hardware, or why the device is not available
};

std::vector<DeviceStatus> devices();

}  // namespace frit
