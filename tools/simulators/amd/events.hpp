#pragma once

#include <linux/kfd_ioctl.h>

#include <condition_variable>

#include "common/address_space.hpp"

namespace simulator::amd {

/// The events of kfd_events.c.
class Events {
 public:
  void set_page(std::shared_ptr<Storage> page);
  void create(kfd_ioctl_create_event_args& arguments);
  void destroy(u32 id);
  void set(u32 id);
  void reset(u32 id);
  void wait(kfd_ioctl_wait_events_args& arguments);

  /// An end-of-pipe interrupt. It counts only for events whose slot has been written.
  void interrupt(u32 context);
  void report_fault(const Fault& fault);
  void report_reset();

 private:
  struct Event {
    u32 type = 0;
    bool auto_reset = false, signaled = false;
    u64 age = 1;
    int waiters = 0;
  };

  Event& find(u32 id);
  void signal(Event& event);
  void signal_all(u32 type);
  [[nodiscard]] u64* slots() const { return reinterpret_cast<u64*>(page_->get()); }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<u32, Event> events_;
  std::shared_ptr<Storage> page_;
  kfd_hsa_memory_exception_data fault_{};
};

}  // namespace simulator::amd
