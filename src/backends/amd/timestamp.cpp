#include "backends/amd/timestamp.hpp"

#include "support/error.hpp"

namespace frit::device::amd {

class Timestamps::Stamp final : public Event {
 public:
  Stamp(std::shared_ptr<Timestamps> owner, std::uint64_t* clock)
      : owner_(std::move(owner)), clock_(clock) {}
  ~Stamp() override {
    const std::lock_guard lock(owner_->mutex_);
    owner_->free_.push_back(clock_);
  }
  Stamp(const Stamp&) = delete;
  Stamp& operator=(const Stamp&) = delete;

  void record() {
    submission_ = queue().submit([&](Packets& packets) { packets.timestamp(address_of(clock_)); });
  }
  void hold_back(Queue& other) const { other.wait_for(queue(), submission_); }
  void wait() override { queue().wait(submission_); }
  [[nodiscard]] void* native() const override { return nullptr; }

  double seconds_since(Event& start) override {
    auto* first = dynamic_cast<Stamp*>(&start);
    if (first == nullptr || &first->queue().card() != &queue().card())
      refuse("the two events are from different devices");
    first->wait();
    wait();
    return seconds_between(*first->clock_, *clock_);
  }

 private:
  [[nodiscard]] Queue& queue() const { return *owner_->queue_; }

  std::shared_ptr<Timestamps> owner_;
  std::uint64_t* clock_;
  std::uint64_t submission_ = 0;
};

Timestamps::~Timestamps() {
  for (std::shared_ptr<Buffer>& page : pages_) queue_->retire(std::move(page));
}

std::shared_ptr<Event> Timestamps::record() {
  std::unique_lock lock(mutex_);
  if (free_.empty()) {
    const Buffer& page = *pages_.emplace_back(
        std::make_shared<Buffer>(queue_->card(), abi::page_bytes, Place::host));
    for (std::size_t i = 0; i < abi::page_bytes / sizeof(std::uint64_t); ++i)
      free_.push_back(page.as<std::uint64_t>() + i);
  }
  const auto stamp = std::make_shared<Stamp>(shared_from_this(), free_.back());
  free_.pop_back();
  lock.unlock();
  stamp->record();
  return stamp;
}

void Timestamps::wait_for(Event& event) {
  if (const auto* stamp = dynamic_cast<Stamp*>(&event)) return stamp->hold_back(*queue_);
  event.wait();
}

double seconds_between(std::uint64_t start, std::uint64_t end) {
  return static_cast<double>(static_cast<std::int64_t>(end - start)) / pm4::clock_hertz;
}

}  // namespace frit::device::amd
