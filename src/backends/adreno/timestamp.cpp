#include "backends/adreno/timestamp.hpp"

#include <cstring>

#include "support/error.hpp"

namespace frit::device::adreno {

Timestamp::Timestamp(std::shared_ptr<Queue> queue, Memory clock)
    : queue_(std::move(queue)),
      clock_(std::move(clock)),
      submission_(queue_->submit_packets(
          [&](Packets& packets) { packets.timestamp(address_of(clock_.get())); })) {}

double Timestamp::seconds_since(Event& start) {
  auto* first = dynamic_cast<Timestamp*>(&start);
  if (first == nullptr) refuse("the two events are from different devices");
  return seconds_between(first->ticks(), ticks());
}

std::uint64_t Timestamp::ticks() {
  wait();
  std::uint64_t value = 0;
  std::memcpy(&value, Buffer::host_view(address_of(clock_.get()), sizeof(value)), sizeof(value));
  return value;
}

double seconds_between(std::uint64_t start, std::uint64_t end) {
  return static_cast<double>(static_cast<std::int64_t>(end - start)) / a6xx::clock_hertz;
}

}  // namespace frit::device::adreno
