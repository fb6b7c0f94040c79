#pragma once

#include "backends/adreno/queue.hpp"
#include "device/device.hpp"

namespace frit::device::adreno {

/// A reading of the GPU's clock, behind the work that has been queued.
class Timestamp final : public Event {
 public:
  /// `clock` is memory of the queue's pool, for the result.
  Timestamp(std::shared_ptr<Queue> queue, Memory clock);

  void wait() override { queue_->wait(submission_); }
  double seconds_since(Event& start) override;
  [[nodiscard]] void* native() const override { return nullptr; }
  /// Puts the later work of a queue behind it.
  void hold_back(Queue& other) const { other.wait_for(*queue_, submission_); }

 private:
  std::uint64_t ticks();

  std::shared_ptr<Queue> queue_;
  Memory clock_;
  std::uint64_t submission_;
};

double seconds_between(std::uint64_t start, std::uint64_t end);

}  // namespace frit::device::adreno
