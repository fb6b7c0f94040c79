#include "amd/queue.hpp"

#include <algorithm>

namespace simulator::amd {
namespace {

struct Alarm {
  std::mutex mutex;
  std::condition_variable rung;
};

Alarm& alarm() {
  static auto& instance = *new Alarm;
  return instance;
}

}  // namespace

Queue::Queue(const kfd_ioctl_create_queue_args& given, u64* doorbell)
    : arguments(given), doorbell_(doorbell) {
  *doorbell_ = never_rung;
  thread_ = std::thread(&Queue::run, this);
}

Queue::~Queue() {
  is_stopping = true;
  wake_all();
  thread_.join();
}

void Queue::wake_all() {
  const std::lock_guard lock(alarm().mutex);
  alarm().rung.notify_all();
}

void Queue::pause(u64 idle_nanoseconds) {
  constexpr u64 shortest = 20'000, longest = 2'000'000;
  if (is_stopping || gpu().is_evicted) throw Stopped{};
  port.forget();
  std::unique_lock lock(alarm().mutex);
  alarm().rung.wait_for(
      lock, std::chrono::nanoseconds(std::clamp(idle_nanoseconds / 8, shortest, longest)));
}

void Queue::run() {
  try {
    arguments.queue_type == KFD_IOC_QUEUE_TYPE_COMPUTE ? run_pm4(*this) : run_aql(*this);
  } catch (const Fault& fault) {
    fmt::print(stderr, "simulator: memory fault at {:#x}\n", fault.address);
    gpu().is_evicted = true;
    gpu().events.report_fault(fault);
  } catch (const Stopped&) {  // NOLINT(bugprone-empty-catch): that is how a queue ends
  }
}

}  // namespace simulator::amd
