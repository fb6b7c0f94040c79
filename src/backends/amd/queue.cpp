#include "backends/amd/queue.hpp"

#include <algorithm>

#include "support/environment.hpp"
#include "support/error.hpp"

namespace frit::device::amd {

using std::uint64_t;
using Clock = std::chrono::steady_clock;

Queue::Queue(Card& card)
    : card_(card),
      timeout_(read_environment().gpu_timeout),
      status_(std::make_shared<Buffer>(card, sizeof(Status), Place::host)),
      interrupt_(card),
      ring_(card) {}

Queue::~Queue() {
  try {
    wait();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // There is nobody left to tell, and stopping the ring ends whatever still runs.
  }
}

uint64_t Queue::completed() const { return std::atomic_ref(status().completed).load(); }

void Queue::give_up(const std::string& cause) {
  const std::lock_guard lock(mutex_);
  if (!failed_) {
    failure_ = cause;
    const std::uint32_t last = std::atomic_ref(status().activity).load();
    for (const auto& [activity, number] : activities_) {
      if (number == last) failure_ += "; the last work that it began was " + activity;
    }
    stopped_ = ring_.stop();
    failed_ = true;
  }
  fail("{}", failure_);
}

template <class Condition>
void Queue::await(const Condition& is_met) {
  constexpr std::chrono::microseconds spin{100};  // about what sleeping and waking cost
  constexpr int sleep_milliseconds = 10;
  const auto progress = [&] {
    return std::pair(completed(), std::atomic_ref(status().activity).load());
  };
  auto seen = progress();
  Clock::time_point since = Clock::now();
  while (!is_met() && Clock::now() - since < spin) {
  }
  for (uint64_t age = Interrupt::first_age;;) {
    if (failed_) give_up("");
    // Work goes on for a moment after a fault, so that completing does not show there was none.
    const bool is_done = is_met();
    if (const auto fault = interrupt_.sleep(age, is_done ? 0 : sleep_milliseconds)) give_up(*fault);
    if (is_done) return;
    if (const auto now = progress(); now != seen) {
      seen = now;
      since = Clock::now();
    } else if (Clock::now() - since > timeout_) {
      give_up(fmt::format("the GPU made no progress for {} s, which is FRIT_GPU_TIMEOUT",
                          timeout_.count()));
    }
  }
}

uint64_t Queue::finish_submission(Words called) {
  if (failed_) give_up("");
  const uint64_t number = submitted_ + 1;
  packets_.signal(address_of(&status().completed), number);
  packets_.interrupt(interrupt_.mailbox(), interrupt_.id());
  const auto has_room = [&] { return ring_.has_room(packets_.size()); };
  if (!has_room()) await(has_room);
  if (watcher_) {
    watcher_(fmt::format("; submission {}\n{}{}{}", number, describe(packets_.words()),
                         called.empty() ? "" : "; its indirect buffer\n", describe(called)));
  }
  // Another thread may have stopped the ring, and its doorbell may be another queue's by now.
  const std::lock_guard lock(mutex_);
  if (failed_) fail("{}", failure_);
  submitted_ = number;
  ring_.push(packets_.words());
  return number;
}

void Queue::wait(uint64_t submission) {
  await([&] { return has_completed(submission); });
  collect();
}

void Queue::wait_for(Queue& other, uint64_t submission) {
  if (&other == this) return;
  // The GPU compares 32 bits, which must not wrap before it looks.
  constexpr uint64_t margin = uint64_t{1} << 24;
  const uint64_t done = other.completed();
  if (&other.card_ != &card_ || done >= submission ||
      high_half(done) != high_half(submission + margin)) {
    return other.wait(submission);
  }
  submit([&](Packets& packets) {
    mark(packets, "a wait for another stream");
    packets.wait_until_at_least(address_of(&other.status().completed), low_half(submission));
  });
  retire(other.status_);
}

void Queue::retire(std::shared_ptr<const void> object) {
  {
    const std::lock_guard lock(mutex_);
    retired_.emplace_back(submitted_, std::move(object));
  }
  collect();
}

void Queue::collect() {
  for (;;) {
    std::shared_ptr<const void> due;  // outlives the lock, since it may retire more
    const std::lock_guard lock(mutex_);
    if (retired_.empty() || (retired_.front().first > completed() && !stopped_)) return;
    due = std::move(retired_.front().second);
    retired_.pop_front();
  }
}

void Queue::mark(Packets& packets, const std::string& activity) {
  const std::lock_guard lock(mutex_);
  const auto next = static_cast<std::uint32_t>(activities_.size() + 1);
  packets.write(address_of(&status().activity),
                activities_.try_emplace(activity, next).first->second);
}

void Queue::watch(const Watcher& watcher) {
  const std::lock_guard lock(submitting_);
  watcher_ = watcher;
}

}  // namespace frit::device::amd
