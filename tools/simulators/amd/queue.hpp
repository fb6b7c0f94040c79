#pragma once

#include <span>
#include <thread>

#include "amd/rdna3/shader.hpp"

namespace simulator::amd {

/// A hardware queue: a thread that watches a doorbell and runs packets.
class Queue {
 public:
  Queue(const kfd_ioctl_create_queue_args& arguments, u64* doorbell);
  /// Ends the running waves.
  ~Queue();
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;

  /// A doorbell is plain memory here, so a process that is about to sleep has the queues look.
  static void wake_all();
  /// Returns once the condition holds, or throws Stopped.
  template <class Condition>
  void await(const Condition& is_met) {
    for (const u64 start = nanoseconds(); !is_met();) pause(nanoseconds() - start);
  }

  static constexpr u64 never_rung = ~u64{0};
  [[nodiscard]] u64 doorbell() const { return std::atomic_ref(*doorbell_).load(); }

  const kfd_ioctl_create_queue_args arguments;
  Port port;
  std::atomic<bool> is_stopping = false;
  Shader shader{port, is_stopping};

 private:
  void pause(u64 idle_nanoseconds);
  void run();

  u64* doorbell_;
  std::thread thread_;
};

/// These serve a queue until it is stopped.
[[noreturn]] void run_pm4(Queue& queue);
[[noreturn]] void run_aql(Queue& queue);
/// Runs the PM4 packets that an AQL packet carries.
void run_pm4_packets(Queue& queue, std::span<const u32> words);

}  // namespace simulator::amd
