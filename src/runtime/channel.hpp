#pragma once

#include "device/link.hpp"
#include "ranks/world.hpp"

namespace frit::runtime {

/// Carries the transfers of one collective, by the most direct route that all ranks have.
class Channel {
 public:
  explicit Channel(device::Device& device);
  /// Waits for a transfer that still uses the memory.
  ~Channel();
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;

  /// Follows the work that is queued on the device. `has_company` says that there is more work for
  /// the device before `finish`.
  void start(std::span<const int64_t> words, bool has_company);
  /// Puts the device's later work behind the transfer. It does nothing if none is under way.
  void finish();
  /// The same, for a run that has failed.
  void abandon() noexcept;

  /// Whether the ranks, which all call this, would use a device::Link.
  bool is_linked(ranks::World& world);

 private:
  device::Link* agree_on_link(ranks::World& world);
  void start_through_host(ranks::World& world, bool has_company);

  device::Device& device_;
  const device::Linkable* linkable_;
  std::uint64_t link_id_;
  bool has_spare_core_;
  ranks::Transfer transfer_, on_host_;
  std::vector<std::vector<std::byte>> staging_;
  ranks::Errands::Ticket ticket_;
  std::shared_ptr<device::Event> end_;
};

}  // namespace frit::runtime
