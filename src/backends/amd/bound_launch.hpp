#pragma once

#include "backends/amd/code_object.hpp"
#include "device/device.hpp"

namespace frit::device::amd {

using Groups = std::array<std::uint32_t, 3>;

/// A launch and its kernel, checked against each other. Both `amd` and `hip` use it.
struct BoundLaunch {
  BoundLaunch(Launch launch, const KernelInfo& kernel);

  /// The grid for these slots, with a zero if there is no work. Refuses a grid that is too large.
  [[nodiscard]] Groups groups(std::span<const std::int64_t> slots) const;
  /// Whether the launch is another with the slots `a` than with `b`.
  [[nodiscard]] bool differs(std::span<const std::int64_t> a,
                             std::span<const std::int64_t> b) const;

  Launch launch;
  const KernelInfo* kernel;
};

/// The number of slots that the launches read.
std::size_t count_slots(std::span<const Launch> launches);

}  // namespace frit::device::amd
