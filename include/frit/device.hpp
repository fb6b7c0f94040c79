#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace frit {

namespace api {
struct Access;
}
namespace device {
class Event;
}  // namespace device
namespace runtime {
class Stream;
}  // namespace runtime

class Event;

/// A processor, its memory and one queue of work: a stream. Copies refer to the same device, and
/// any thread may use one.
class Device {
 public:
  /// The device named by FRIT_DEVICE, or else the first that can compile and run programs.
  Device();
  /// "cpu", "cuda", "cuda:1" or "reference". A device that is absent is an InputError.
  /// `threads` is for the CPU, where 0 means FRIT_THREADS or else every allowed core.
  explicit Device(std::string_view name, int threads = 0);

  [[nodiscard]] std::string name() const;
  [[nodiscard]] std::string description() const;
  /// Returns once all queued work has completed.
  void wait() const;

  /// The same processor with a queue of its own, whose work may run beside this one's. Tensors
  /// belong to one queue, and Tensor::to moves them.
  [[nodiscard]] Device new_stream() const;
  /// The same on the caller's stream (a cudaStream_t), which must outlive all that uses the result.
  [[nodiscard]] Device on_stream(void* native) const;
  [[nodiscard]] void* native_stream() const;
  /// Puts later work behind an event of any device.
  void wait_for(const Event& event) const;

  /// For a GPU that frit drives through the kernel alone, such as `amd`: calls `watcher` with the
  /// decoded packets of each later submission, as text for people. It must not use the device. An
  /// empty function ends that.
  void watch_packets(const std::function<void(std::string_view)>& watcher) const;

  friend bool operator==(const Device& a, const Device& b) { return a.stream_ == b.stream_; }

 private:
  friend struct api::Access;
  explicit Device(std::shared_ptr<runtime::Stream> stream) : stream_(std::move(stream)) {}
  std::shared_ptr<runtime::Stream> stream_;
  bool is_named_ = true;  ///< by the caller or by FRIT_DEVICE
};

/// A point in a device's queue.
class Event {
 public:
  /// Marks the work that has been queued so far.
  explicit Event(const Device& device);
  /// Refers to the caller's event (a cudaEvent_t), which stays the caller's.
  Event(const Device& device, void* native);

  void wait() const;
  /// Waits for both events.
  [[nodiscard]] double seconds_since(const Event& start) const;
  [[nodiscard]] void* native() const;

 private:
  friend class Device;
  [[nodiscard]] device::Event& get() const;
  std::shared_ptr<device::Event> event_;
};

struct DeviceStatus {
  std::string name;
  bool available = false;
  std::string reason;  ///< the hardware, or why the device is not available
};

std::vector<DeviceStatus> devices();

}  // namespace frit
