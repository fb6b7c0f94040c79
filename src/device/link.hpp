#pragma once

#include "device/device.hpp"
#include "ranks/transfer.hpp"

namespace frit::device {

/// Joins the devices of all ranks directly, with no copy through the host.
class Link {
 public:
  virtual ~Link() = default;
  /// Queues a transfer behind `ready`, beside the device's other work. Gives the event of its end.
  virtual std::shared_ptr<Event> start(const ranks::Transfer& transfer, Event& ready) = 0;
};

/// What a Device also is, if it can have a Link.
class Linkable {
 public:
  virtual ~Linkable() = default;
  /// Tells this processor from every other of any machine. It is 0 if a library is missing.
  [[nodiscard]] virtual std::uint64_t link_id() const = 0;
  /// All ranks call this together, each for a processor of its own.
  [[nodiscard]] virtual std::unique_ptr<Link> open_link() const = 0;
};

}  // namespace frit::device
