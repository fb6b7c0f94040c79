#include "amd/events.hpp"

#include <algorithm>
#include <cerrno>
#include <memory_resource>
#include <span>
#include <vector>

#include "amd/gpu.hpp"

namespace simulator::amd {
namespace {

constexpr u64 unsignaled = ~u64{0};
constexpr u32 first_other_id = 1U << 30;
constexpr u32 forever = 0xffffffff;
constexpr u64 events_mmap_type = u64{2} << 62;

/// The field that 1.14 added to the union, which older headers lack.
u64& last_age(kfd_event_data& data) { return reinterpret_cast<u64&>(data); }

}  // namespace

void Events::set_page(std::shared_ptr<Storage> page) {
  const std::lock_guard lock(mutex_);
  require(!page_ && page->bytes() >= KFD_SIGNAL_EVENT_LIMIT * sizeof(u64), EINVAL);
  page_ = std::move(page);
  std::fill_n(slots(), KFD_SIGNAL_EVENT_LIMIT, unsignaled);
}

void Events::create(kfd_ioctl_create_event_args& arguments) {
  const std::lock_guard lock(mutex_);
  const bool is_signal = arguments.event_type == KFD_IOC_EVENT_SIGNAL ||
                         arguments.event_type == KFD_IOC_EVENT_DEBUG_EVENT;
  u32 id = is_signal ? 1 : first_other_id;  // the kernel keeps event 0 for itself
  while (events_.contains(id)) ++id;
  if (is_signal) {
    if (!page_) reject("a signal event has no event page, so this GPU could never raise it");
    require(id < KFD_SIGNAL_EVENT_LIMIT, ENOSPC);
    slots()[id] = unsignaled;
    arguments.event_page_offset = events_mmap_type;
    arguments.event_slot_index = id;
  }
  events_[id] = {arguments.event_type, arguments.auto_reset != 0};
  arguments.event_id = arguments.event_trigger_data = id;
  ++counter("events");
}

Events::Event& Events::find(u32 id) {
  const auto found = events_.find(id);
  require(found != events_.end(), EINVAL);
  return found->second;
}

void Events::destroy(u32 id) {
  const std::lock_guard lock(mutex_);
  require(events_.erase(id) == 1, EINVAL);
  changed_.notify_all();
  --counter("events");
}

void Events::signal(Event& event) {
  event.signaled = !event.auto_reset || event.waiters == 0;
  ++event.age;
  changed_.notify_all();
}

void Events::set(u32 id) {
  const std::lock_guard lock(mutex_);
  require(find(id).type == KFD_IOC_EVENT_SIGNAL, EINVAL);
  signal(find(id));
}

void Events::reset(u32 id) {
  const std::lock_guard lock(mutex_);
  require(find(id).type == KFD_IOC_EVENT_SIGNAL, EINVAL);
  find(id).signaled = false;
}

void Events::wait(kfd_ioctl_wait_events_args& arguments) {
  const std::span entries(reinterpret_cast<kfd_event_data*>(arguments.events_ptr),
                          arguments.num_events);
  std::unique_lock lock(mutex_);
  arguments.wait_result = KFD_IOC_WAIT_RESULT_FAIL;
  for (const kfd_event_data& entry : entries) find(entry.event_id);
  const auto uses_age = [&](kfd_event_data& entry) {
    return !is_old_kernel() && find(entry.event_id).type == KFD_IOC_EVENT_SIGNAL &&
           last_age(entry) != 0;
  };
  // An entry is active once its event's age differs. Tests count what the caller's thread
  // allocates.
  std::array<std::byte, 256> space;
  std::pmr::monotonic_buffer_resource memory(space.data(), space.size());
  std::pmr::vector<u64> ages(&memory);
  for (kfd_event_data& entry : entries) {
    Event& event = find(entry.event_id);
    ages.push_back(event.signaled ? 0 : uses_age(entry) ? last_age(entry) : event.age);
    event.signaled = event.signaled && !event.auto_reset;
    ++event.waiters;
  }
  bool is_destroyed = false;
  const auto is_over = [&] {
    std::size_t active = 0;
    for (std::size_t i = 0; i < entries.size(); ++i) {
      const auto found = events_.find(entries[i].event_id);
      is_destroyed = is_destroyed || found == events_.end();
      if (!is_destroyed && found->second.age != ages[i]) ++active;
    }
    return is_destroyed || active == entries.size() || (active > 0 && arguments.wait_for_all == 0);
  };
  if (arguments.timeout == forever) changed_.wait(lock, is_over);
  const bool is_complete =
      is_over() || (arguments.timeout > 0 &&
                    changed_.wait_for(lock, std::chrono::milliseconds(arguments.timeout), is_over));
  for (const kfd_event_data& entry : entries) {
    if (events_.contains(entry.event_id)) --find(entry.event_id).waiters;
  }
  require(!is_destroyed, EIO);
  arguments.wait_result = is_complete ? KFD_IOC_WAIT_RESULT_COMPLETE : KFD_IOC_WAIT_RESULT_TIMEOUT;
  for (std::size_t i = 0; is_complete && i < entries.size(); ++i) {
    const Event& event = find(entries[i].event_id);
    if (event.age == ages[i]) continue;
    if (event.type == KFD_IOC_EVENT_MEMORY) entries[i].memory_exception_data = fault_;
    if (event.type == KFD_IOC_EVENT_HW_EXCEPTION)
      entries[i].hw_exception_data = {0, KFD_HW_EXCEPTION_GPU_HANG, 1, gpu_id};
    if (uses_age(entries[i])) last_age(entries[i]) = event.age;
  }
}

void Events::interrupt(u32 context) {
  const std::lock_guard lock(mutex_);
  const auto acknowledge = [&](u32 id) {
    if (id >= KFD_SIGNAL_EVENT_LIMIT || !events_.contains(id) || slots()[id] == unsignaled)
      return false;
    slots()[id] = unsignaled;
    signal(events_[id]);
    return true;
  };
  if (!page_ || acknowledge(context)) return;
  for (const auto& entry : events_) acknowledge(entry.first);
}

void Events::signal_all(u32 type) {
  for (auto& [id, event] : events_) {
    if (event.type == type) signal(event);
  }
}

void Events::report_fault(const Fault& fault) {
  const std::lock_guard lock(mutex_);
  fault_ = {{fault.cause == Fault::not_present, fault.cause == Fault::read_only,
             fault.cause == Fault::no_execute, 0},
            fault.address / page_bytes * page_bytes,
            gpu_id,
            0};
  signal_all(KFD_IOC_EVENT_MEMORY);
}

void Events::report_reset() {
  const std::lock_guard lock(mutex_);
  signal_all(KFD_IOC_EVENT_HW_EXCEPTION);
}

}  // namespace simulator::amd
