#pragma once

#include "backends/amd/queue.hpp"
#include "device/device.hpp"

namespace frit::device::amd {

/// Places in which one queue writes its clock. A place can be reused at once, since the queue
/// writes in order.
class Timestamps : public std::enable_shared_from_this<Timestamps> {
 public:
  explicit Timestamps(std::shared_ptr<Queue> queue) : queue_(std::move(queue)) {}
  ~Timestamps();

  /// An event behind the work that has been queued.
  std::shared_ptr<Event> record();
  /// Puts later work behind an event of any device.
  void wait_for(Event& event);

 private:
  class Stamp;

  std::shared_ptr<Queue> queue_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<Buffer>> pages_;
  std::vector<std::uint64_t*> free_;
};

double seconds_between(std::uint64_t start, std::uint64_t end);

}  // namespace frit::device::amd
