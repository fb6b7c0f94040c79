#include "backends/amd/interrupt.hpp"

#include <array>

#include "backends/amd/buffer.hpp"
#include "support/error.hpp"

namespace frit::device::amd {
namespace {

/// The kernel takes one event page from a process and keeps it. Faults are never reset, since the
/// kernel stops the queues of the process for good.
struct ProcessEvents {
  std::mutex mutex;
  std::unique_ptr<Buffer> page;
  bool page_is_set = false;
  std::optional<std::uint32_t> memory, hardware;
};

std::uint32_t create_fault_event(std::uint32_t type) {
  abi::CreateEvent request{.type = type};
  call(abi::create_event, &request, "create an event for faults");
  return request.id;
}

std::string describe(const abi::MemoryException& fault) {
  if (fault.error_type != 0) return "the GPU reported an uncorrectable error in its memory";
  const char* cause = fault.not_present != 0  ? " (nothing is mapped there)"
                      : fault.read_only != 0  ? " (a write was not allowed)"
                      : fault.no_execute != 0 ? " (it is not executable)"
                                              : "";
  return fmt::format("the GPU had a memory fault {} the page at {:#x}{}",
                     fault.imprecise != 0 ? "near" : "on", fault.address, cause);
}

}  // namespace

Interrupt::Interrupt(Card& card) {
  static auto& events = *new ProcessEvents;
  const std::lock_guard lock(events.mutex);
  if (!events.memory) events.memory = create_fault_event(abi::memory_event);
  if (!events.hardware) events.hardware = create_fault_event(abi::hardware_exception_event);
  if (!events.page)
    events.page = std::make_unique<Buffer>(card, abi::event_page_bytes, Place::host);
  events.page->map_on(card);
  abi::CreateEvent request{.page = events.page_is_set ? 0 : events.page->handle(),
                           .type = abi::signal_event,
                           .auto_reset = 1};
  call(abi::create_event, &request, "create an event");
  events.page_is_set = true;
  id_ = request.id;
  mailbox_ = address_of(events.page->as<std::uint64_t>() + request.slot);
  memory_event_ = *events.memory;
  hardware_event_ = *events.hardware;
}

Interrupt::~Interrupt() {
  abi::Identifier request{id_};
  try_call(abi::destroy_event, &request);
}

std::optional<std::string> Interrupt::sleep(std::uint64_t& age, int milliseconds) const {
  std::array<abi::EventData, 3> events;
  auto& [memory, hardware, signal] = events;
  memory.id = memory_event_;
  hardware.id = hardware_event_;
  signal.id = id_;
  signal.last_age = age;
  abi::WaitEvents request{.events = address_of(events.data()),
                          .count = events.size(),
                          .milliseconds = static_cast<std::uint32_t>(milliseconds)};
  call(abi::wait_events, &request, "wait for the GPU");
  age = signal.last_age;
  if (memory.memory.gpu != 0) return describe(memory.memory);
  if (hardware.hardware.gpu == 0) return std::nullopt;
  return fmt::format("the kernel reset the GPU after {}",
                     hardware.hardware.reset_cause == abi::HardwareException::ecc_cause
                         ? "an error in its memory"
                         : "it hung");
}

}  // namespace frit::device::amd
