#pragma once

#include <optional>
#include <string>

#include "backends/amd/kfd.hpp"

namespace frit::device::amd {

/// How a queue wakes threads that sleep, and how they learn of faults.
class Interrupt {
 public:
  explicit Interrupt(Card& card);
  ~Interrupt();
  Interrupt(const Interrupt&) = delete;
  Interrupt& operator=(const Interrupt&) = delete;

  /// The GPU raises it by writing `id` to `mailbox`, with `id` as the interrupt's context.
  [[nodiscard]] std::uint64_t mailbox() const { return mailbox_; }
  [[nodiscard]] std::uint32_t id() const { return id_; }

  /// Sleeps until it is raised again after `age`, which is updated; so no thread takes another's
  /// wake-up. Returns the description of a fault, if the process has had one.
  std::optional<std::string> sleep(std::uint64_t& age, int milliseconds) const;

  static constexpr std::uint64_t first_age = 1;

 private:
  std::uint32_t id_ = 0, memory_event_ = 0, hardware_event_ = 0;
  std::uint64_t mailbox_ = 0;
};

}  // namespace frit::device::amd
